//! The memory that Bigarrays hold outside the heap. Slices share theirs, which counts once.

use std::collections::BTreeMap;
use std::ops::Range;

use binary::heap::Bigarray;

use crate::malloc;
use crate::paths::{PathId, UNREACHED};
use crate::process::Process;

#[derive(Clone, Debug)]
pub(crate) struct Payload {
    pub(crate) addresses: Range<u64>,
    pub(crate) is_mapped: bool,
    /// The path of a Bigarray that holds it, unless all those are garbage.
    pub(crate) path: PathId,
}

/// The key is where each payload starts.
#[derive(Default)]
pub(crate) struct Payloads(pub(crate) BTreeMap<u64, Payload>);

impl Payloads {
    pub(crate) fn add(&mut self, process: &Process<'_>, value: u64, path: PathId) {
        let Some(Bigarray { data, bytes, is_shared, is_mapped }) =
            Bigarray::read(value, &process.words())
        else {
            return;
        };
        // The whole array may be gone, and then only `malloc` knows how large it was.
        let whole =
            (is_shared && !is_mapped).then(|| malloc::usable_bytes(process, data)).flatten();
        let Some(end) = data.checked_add(bytes.max(whole.unwrap_or(0))) else { return };
        if end == data || [data, end - 1].into_iter().any(|it| process.mapping_around(it).is_none())
        {
            return;
        }
        let known = self.0.entry(data).or_insert(Payload { addresses: data..end, is_mapped, path });
        known.addresses.end = known.addresses.end.max(end);
        if path != UNREACHED && (known.path == UNREACHED || path < known.path) {
            known.path = path;
        }
    }
}
