//! The kernel's function names, from the `kallsyms` of the kernel that was recorded.

use std::sync::{Arc, LazyLock};

use crate::{Options, replay::locate};

/// What a recording says of its kernel.
#[derive(Clone, Debug, Default)]
pub(crate) struct Kernel {
    pub(crate) build_id: Option<Vec<u8>>,
    pub(crate) release: Option<String>,
    /// One symbol and the address that it had. Each boot puts the kernel somewhere else.
    pub(crate) anchor: Option<(String, u64)>,
}

#[derive(Debug)]
pub(crate) struct KernelSymbols {
    text: Vec<u8>,
    /// Each address, sorted, and where in `text` its name starts.
    symbols: Vec<(u64, usize)>,
}

pub(crate) type LazySymbols =
    LazyLock<Option<KernelSymbols>, Box<dyn FnOnce() -> Option<KernelSymbols> + Send>>;

/// No kernel function is this large, so an address further from a symbol is not in it.
const MAX_FUNCTION_SIZE: u64 = 1 << 18;

impl Kernel {
    /// The kernel takes a tenth of a second to list its symbols, which a spare thread can wait for.
    pub(crate) fn start_reading(self, options: &Options) -> Arc<LazySymbols> {
        let options = options.clone();
        let symbols: Arc<LazySymbols> =
            Arc::new(LazyLock::new(Box::new(move || self.symbols(&options))));
        if rayon::current_num_threads() > 1 {
            let symbols = Arc::clone(&symbols);
            let _else_on_first_use =
                std::thread::Builder::new().spawn(move || _ = LazyLock::force(&symbols));
        }
        symbols
    }

    /// Whether it is the kernel that we run on, if the recording tells.
    pub(crate) fn is_running(&self) -> Option<bool> {
        let read = |path| std::fs::read(path).unwrap_or_default();
        let by_id =
            |id: &Vec<u8>| read("/sys/kernel/notes").windows(id.len().max(1)).any(|at| at == id);
        let by_release =
            |it: &String| read("/proc/sys/kernel/osrelease").trim_ascii() == it.as_bytes();
        self.build_id.as_ref().map(by_id).or_else(|| self.release.as_ref().map(by_release))
    }

    fn symbols(&self, options: &Options) -> Option<KernelSymbols> {
        let cached = self.build_id.as_ref().and_then(|id| locate::cache_entry(options, id));
        let cached = cached.and_then(|entry| std::fs::read(entry.join("kallsyms")).ok());
        cached.and_then(|text| self.parse(text)).or_else(|| {
            let running =
                (self.is_running() != Some(false)).then(|| std::fs::read("/proc/kallsyms"));
            self.parse(running?.ok()?)
        })
    }

    fn parse(&self, text: Vec<u8>) -> Option<KernelSymbols> {
        const NAME_COLUMN: usize = 19;
        let (anchor, recorded_at) = self.anchor.as_ref()?;
        let (mut shift, mut symbols, mut next) = (None, Vec::new(), 0);
        let lines: &[u8] = &text;
        for end in memchr::memchr_iter(b'\n', lines) {
            let start = std::mem::replace(&mut next, end + 1);
            // `ffffffff81000000 T _text`, and after a module's symbol, a tab and its name.
            let Some(([digits @ .., b' ', b't' | b'T' | b'w' | b'W', b' '], name)) =
                lines[start..end].split_first_chunk::<NAME_COLUMN>()
            else {
                continue;
            };
            let digit = |sum: u64, &byte: &u8| sum << 4 | u64::from((byte & 15) + 9 * (byte >> 6));
            let address = Some(digits.iter().fold(0, digit)).filter(|&address| address != 0)?;
            if name == anchor.as_bytes() {
                shift = Some(recorded_at.wrapping_sub(address));
            }
            // Modules move apart from the kernel, so after another boot we cannot place them.
            if !name.ends_with(b"]") || shift == Some(0) {
                symbols.push((address, start + NAME_COLUMN));
            }
        }
        // Without a build id, only the very same address shows that it is the same kernel.
        let shift = shift.filter(|&shift| shift == 0 || self.build_id.is_some())?;
        symbols.iter_mut().for_each(|(address, _)| *address = address.wrapping_add(shift));
        symbols.sort_unstable();
        Some(KernelSymbols { text, symbols })
    }
}

impl KernelSymbols {
    pub(crate) fn name(&self, address: u64) -> Option<&str> {
        let (start, name) =
            self.symbols[..self.symbols.partition_point(|(start, _)| *start <= address)].last()?;
        let name = self.text[*name..].split(u8::is_ascii_whitespace).next()?;
        str::from_utf8(name).ok().filter(|_| address - start < MAX_FUNCTION_SIZE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "0000000000000000 A fixed_percpu_data\nffffffff81000000 T _text\n\
        ffffffff810a0bc0 t schedule\nffffffff810a0f00 D jiffies\nffffffffc0001000 t ext4_read\t[ext4]\n";

    fn recorded_at(address: u64, build_id: Option<Vec<u8>>) -> Option<KernelSymbols> {
        Kernel { build_id, release: None, anchor: Some(("_text".into(), address)) }
            .parse(TEXT.as_bytes().to_vec())
    }

    #[test]
    fn functions_are_named_in_the_boot_that_was_recorded() {
        let symbols = recorded_at(0xffff_ffff_8100_0000, None).unwrap();
        let names = [
            0xffff_ffff_810a_0bbf,
            0xffff_ffff_810a_0bc0,
            0xffff_ffff_810a_0f08,
            0xffff_ffff_c000_1010,
        ]
        .map(|address| symbols.name(address));
        assert_eq!(names, [None, Some("schedule"), Some("schedule"), Some("ext4_read")]);
    }

    #[test]
    fn another_boot_needs_a_build_id_and_loses_its_modules() {
        assert!(recorded_at(0xffff_ffff_8200_0000, None).is_none());
        let symbols = recorded_at(0xffff_ffff_8200_0000, Some(vec![1])).unwrap();
        assert_eq!(symbols.name(0xffff_ffff_820a_0bc4), Some("schedule"));
        assert_eq!(symbols.name(0xffff_ffff_c100_1010), None);
    }
}
