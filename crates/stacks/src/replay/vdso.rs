//! The kernel's shared library, which is no file. Every process of one kernel has the same.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, LazyLock};

use binary::Image;

/// Its name in a list of mappings.
pub(super) const PATH: &str = "[vdso]";

/// Our own process's.
pub(super) static OURS: LazyLock<Option<Arc<Image>>> = LazyLock::new(|| {
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let addresses = maps.lines().find(|line| line.ends_with(PATH))?.split(' ').next()?;
    let (start, end) = addresses.split_once('-')?;
    let [start, end] = [start, end].map(|address| u64::from_str_radix(address, 16).ok());
    let mut bytes = vec![0; (end? - start?) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, start?).ok()?;
    Image::from_bytes(bytes).ok().map(Arc::new)
});
