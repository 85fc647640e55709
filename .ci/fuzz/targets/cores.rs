//! A core file, as far as its heap. The program is the one that `CORE_PROGRAM` names.
#![no_main]

use std::io::{Seek, Write};
use std::sync::LazyLock;

static PROGRAM: LazyLock<Vec<binary::BinaryFile>> =
    LazyLock::new(|| Vec::from_iter(std::env::var_os("CORE_PROGRAM").map(|it| std::path::Path::new(&it).into())));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).and_then(|()| file.rewind()).unwrap();
    let Ok(snapshot) = heap::read_core(&file, &PROGRAM) else { return };
    let Ok(profile) = heap::analyse(&snapshot, &|_| ()) else { return };
    assert_eq!(profile.check(), Ok(()));
});
