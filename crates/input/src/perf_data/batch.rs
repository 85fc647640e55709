//! Records as events.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use binary::PAGE;
use events::{CodeFile, Detail, Event, Stack, ThreadRef};

use super::attr::Attrs;
use super::header::BuildIds;
use super::record::{Mapping, Record, Sample};
use super::resolve::Resolved;
use super::wall::WallPart;
use crate::Error;
use crate::limits::MAX_WEIGHT;

const KERNEL: &[u8] = b"[kernel.kallsyms]";

/// Records in the order of their times, with what the header said by then.
pub(super) struct Batch {
    pub(super) records: Vec<Resolved>,
    pub(super) attrs: Arc<Attrs>,
    pub(super) build_ids: Arc<BuildIds>,
    pub(super) release: Option<Arc<str>>,
    pub(super) recorded_at: Option<SystemTime>,
}

impl events::Batch for Batch {
    fn visit<'a>(&'a self, accept: &mut dyn FnMut(Event<'a>)) -> Result<(), events::Error> {
        let is_fault: Vec<bool> =
            self.attrs.all.iter().map(|attr| attr.event().is_page_fault()).collect();
        // In a pipe, the kernel's build id can come long after its mapping.
        let release = self.release.as_deref();
        accept(Event::Kernel { build_id: self.build_id(KERNEL), release, anchor: None });
        for record in &self.records {
            let offset = record.raw.offset;
            let damaged = Error::Damaged {
                offset,
                what: "a record is shorter than its fields, or names an event that is not declared",
            };
            match record.parse(&self.attrs).ok_or(damaged)? {
                Record::Sample(sample)
                    if record.wall.map_or(sample.period, |it| it.weight) > MAX_WEIGHT =>
                {
                    let what = "a sample's period is past the limit of 2^46";
                    return Err(Error::Damaged { offset, what }.into());
                }
                Record::Sample(sample) => accept(match record.wall {
                    Some(part) => self.wall_sample(sample, part),
                    None => self.sample(sample, is_fault[sample.event]),
                }),
                Record::Map(mapping) => self.map(mapping, is_fault.contains(&true), accept),
                Record::Name { pid, tid, name, is_exec } => {
                    if is_exec {
                        accept(Event::ExecOrExit { pid });
                    }
                    accept(Event::Name { tid, name });
                }
                Record::Fork { pid, tid, parent_pid, parent_tid } => {
                    accept(Event::Fork { pid, tid, parent_pid, parent_tid })
                }
                // A process is still sampled for a moment after its exit.
                Record::Exit { .. } | Record::Switch { .. } | Record::Other => {}
            }
        }
        Ok(())
    }
}

impl Batch {
    fn build_id(&self, path: &[u8]) -> Option<&[u8]> {
        self.build_ids.get(path).map(Vec::as_slice)
    }

    fn sample<'a>(&self, sample: Sample<'a>, is_fault: bool) -> Event<'a> {
        let Sample { event, pid, tid, time, period, .. } = sample;
        let (detail, weight) = match sample.data_address.filter(|_| is_fault) {
            Some(address) => (
                Detail::Fault { address, may_repeat: period > 1 },
                period.min(u32::MAX.into()) * PAGE,
            ),
            None => (Detail::None, period),
        };
        let (measure, thread) = (event as u32, ThreadRef::Running { pid, tid });
        let kernel = sample.kernel_stack();
        Event::Sample(
            events::Sample { measure, thread, time, weight, count: 1, kernel, detail },
            sample.user_stack(self.attrs.get(event)),
        )
    }

    /// The `wall` measure comes after those of the recording's events.
    fn wall_sample<'a>(&self, sample: Sample<'a>, part: WallPart) -> Event<'a> {
        let WallPart { weight, time, wait, is_stack_unknown } = part;
        let (measure, thread) =
            (self.attrs.all.len() as u32, ThreadRef::Running { pid: sample.pid, tid: sample.tid });
        let (kernel, stack) = match is_stack_unknown {
            true => (None, Stack::Instruction(0)),
            false => (sample.kernel_stack(), sample.user_stack(self.attrs.get(sample.event))),
        };
        let detail = wait.map_or(Detail::None, Detail::Wait);
        Event::Sample(
            events::Sample { measure, thread, time, weight, count: 1, kernel, detail },
            stack,
        )
    }

    fn map<'a>(
        &'a self,
        mapping: Mapping<'a>,
        has_faults: bool,
        accept: &mut dyn FnMut(Event<'a>),
    ) {
        let Mapping { start, end, offset, path, .. } = mapping;
        let build_id = mapping.build_id.or_else(|| self.build_id(path));
        let Some(pid) = mapping.pid else {
            if let Some(symbol) = path.strip_prefix(KERNEL) {
                let build_id = self.build_id(KERNEL).or(build_id);
                accept(Event::Kernel { build_id, release: None, anchor: Some((symbol, offset)) });
            }
            return;
        };
        if has_faults {
            accept(Event::MapMemory { pid, addresses: start..end, name: path, is_new: true });
        }
        let path = Path::new(OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)));
        let file = (path, offset, CodeFile::Recorded { build_id, recorded_at: self.recorded_at });
        accept(Event::MapCode {
            pid,
            addresses: start..end,
            file: mapping.is_executable.then_some(file),
        });
    }
}
