//! The kernel's function names, from the `kallsyms` of the kernel that was recorded.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use crate::{Options, locate};

/// What a recording says of its kernel.
#[derive(Clone, Debug, Default)]
pub(crate) struct Kernel {
    pub(crate) build_id: Option<Vec<u8>>,
    /// One symbol and the address that it had. Each boot puts the kernel somewhere else.
    pub(crate) anchor: Option<(String, u64)>,
}

/// Names are ranges of `text`.
#[derive(Debug, Default)]
pub(crate) struct KernelSymbols {
    text: String,
    symbols: Vec<(u64, std::ops::Range<u32>)>,
}

pub(crate) type LazySymbols = LazyLock<KernelSymbols, Box<dyn FnOnce() -> KernelSymbols + Send>>;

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

    fn symbols(&self, options: &Options) -> KernelSymbols {
        let cached = self.build_id.as_ref().and_then(|id| locate::cache_entry(options, id));
        let notes = std::fs::read("/sys/kernel/notes").unwrap_or_default();
        let is_running =
            self.build_id.as_ref().map(|id| notes.windows(id.len().max(1)).any(|at| at == id));
        let running = (is_running != Some(false)).then(|| PathBuf::from("/proc/kallsyms"));
        let files = cached.map(|entry| entry.join("kallsyms")).into_iter().chain(running);
        let mut texts = files.filter_map(|file| std::fs::read_to_string(file).ok());
        texts.find_map(|text| self.parse(text)).unwrap_or_default()
    }

    fn parse(&self, text: String) -> Option<KernelSymbols> {
        let (anchor, recorded_at) = self.anchor.as_ref()?;
        let mut shift = None;
        let mut symbols = Vec::new();
        for line in text.lines() {
            // `ffffffff81000000 T _text`, and after a module's symbol, a tab and its name.
            let Some((address, rest)) = line
                .split_at_checked(16)
                .and_then(|(at, rest)| Some((at, rest.strip_prefix(' ')?)))
            else {
                continue;
            };
            let Some(rest) =
                rest.strip_prefix(['t', 'T', 'w', 'W']).and_then(|r| r.strip_prefix(' '))
            else {
                continue;
            };
            let address = u64::from_str_radix(address, 16).ok().filter(|&address| address != 0)?;
            let name =
                if rest.ends_with(']') { rest.split('\t').next().unwrap_or(rest) } else { rest };
            if name == anchor {
                shift = Some(recorded_at.wrapping_sub(address));
            }
            // Modules move apart from the kernel, so after another boot we cannot place them.
            if name.len() == rest.len() || shift == Some(0) {
                let start = (name.as_ptr() as usize - text.as_ptr() as usize) as u32;
                symbols.push((address, start..start + name.len() as u32));
            }
        }
        // Without a build id, only the very same address shows that it is the same kernel.
        let shift = shift.filter(|&shift| shift == 0 || self.build_id.is_some())?;
        symbols.iter_mut().for_each(|(address, _)| *address = address.wrapping_add(shift));
        symbols.sort_by_key(|&(address, _)| address);
        Some(KernelSymbols { text, symbols })
    }
}

impl KernelSymbols {
    pub(crate) fn name(&self, address: u64) -> Option<&str> {
        let (start, name) =
            self.symbols[..self.symbols.partition_point(|(start, _)| *start <= address)].last()?;
        (address - start < MAX_FUNCTION_SIZE)
            .then(|| &self.text[name.start as usize..name.end as usize])
    }
}
