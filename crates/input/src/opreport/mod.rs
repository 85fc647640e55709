//! The output of oprofile's `opreport -l`, `-d` and `-c`, as text or XML.

mod columns;
mod text;
mod xml;

use profile::Thread;
pub(crate) use text::recognise;

use crate::{Error, FxIndexSet};

/// A function of a binary.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Symbol {
    /// The binary's path or file name; empty if the report has only one and does not name it.
    pub image: String,
    /// Empty if the binary has no symbols.
    pub name: String,
    /// Its link-time address.
    pub address: Option<u64>,
    /// Its source file; empty if not given.
    pub file: String,
    /// Its first line; 0 if not given.
    pub line: u32,
}

impl Symbol {
    /// Whether it is the kernel's.
    pub fn is_kernel(&self) -> bool {
        let name = self.image.rsplit('/').next().unwrap_or_default();
        matches!(name, "kallsyms" | "no-vmlinux")
            || name.starts_with("vmlinux")
            || name.ends_with(".ko")
            || self.address.is_some_and(|address| address >> 48 == 0xFFFF)
    }
}

/// Which event a count is of, and in which thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Class {
    /// An index into `events`.
    pub event: u32,
    /// An index into `threads`.
    pub thread: u32,
}

/// Samples taken in a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Samples {
    /// An index into `symbols`.
    pub symbol: u32,
    /// Their event and thread.
    pub class: Class,
    /// With `-d`, the instruction: a link-time address, or without symbols a file offset.
    pub address: Option<u64>,
    /// How many.
    pub count: u64,
}

/// How often two functions were next to each other in the sampled stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallArc {
    /// An index into `symbols`.
    pub caller: u32,
    /// An index into `symbols`.
    pub callee: u32,
    /// Its event and thread.
    pub class: Class,
    /// A recursion counts many times in one sample.
    pub count: u64,
}

/// A report.
#[derive(Debug, Default)]
pub struct Opreport {
    /// The events' names.
    pub events: Vec<String>,
    /// The applications, and with `--separate-thread` their threads.
    pub threads: Vec<Thread>,
    /// The functions.
    pub symbols: Vec<Symbol>,
    /// Each sample is in one of these.
    pub samples: Vec<Samples>,
    /// With `-c`, each arc once.
    pub arcs: Vec<CallArc>,
    /// What the user should know of the report.
    pub warnings: Vec<String>,
}

#[derive(Default)]
struct Builder {
    report: Opreport,
    symbols: FxIndexSet<Symbol>,
    threads: FxIndexSet<Thread>,
}

impl Builder {
    fn symbol(&mut self, mut symbol: Symbol) -> u32 {
        // A binary without symbols has one that stands for all its code.
        if symbol.name == "(no symbols)" || symbol.name.starts_with('/') {
            if symbol.name.starts_with('/') && symbol.name.ends_with(&symbol.image) {
                symbol.image = symbol.name;
            }
            symbol = Symbol { image: symbol.image, ..Symbol::default() };
        }
        self.symbols.insert_full(symbol).0 as u32
    }

    fn thread(&mut self, application: &str, pid: Option<u32>, tid: Option<u32>) -> u32 {
        // operf sometimes takes itself for the program that it started.
        let command =
            Some(file_name(application)).filter(|&name| name != "operf").unwrap_or_default();
        self.threads.insert_full(Thread { command: command.into(), pid, tid }).0 as u32
    }

    /// Adds a function's samples: those of its instructions, and any that these leave over.
    fn add_samples(
        &mut self,
        symbol: u32,
        class: Class,
        mut count: u64,
        details: impl Iterator<Item = (u64, u64)>,
    ) {
        for (address, at_address) in details {
            let taken = at_address.min(count);
            count -= taken;
            self.report.samples.extend((taken > 0).then_some(Samples {
                symbol,
                class,
                address: Some(address),
                count: taken,
            }));
        }
        self.report.samples.extend((count > 0).then_some(Samples {
            symbol,
            class,
            address: None,
            count,
        }));
    }

    fn finish(self) -> Opreport {
        let mut report = Opreport {
            symbols: self.symbols.into_iter().collect(),
            threads: self.threads.into_iter().collect(),
            ..self.report
        };
        if report.events.is_empty() {
            report.events.push(String::new());
        }
        // A report on one program does not name it, but that is where most samples are.
        let is_program = |symbol: &&Symbol| !symbol.is_kernel() && !symbol.image.contains(".so");
        let mut by_count = report.samples.clone();
        by_count.sort_by_key(|samples| std::cmp::Reverse(samples.count));
        let program = by_count
            .iter()
            .map(|samples| &report.symbols[samples.symbol as usize])
            .find(is_program);
        for thread in report.threads.iter_mut().filter(|thread| thread.command.is_empty()) {
            thread.command = program.map_or("", |symbol| file_name(&symbol.image)).into();
        }
        report
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn summary_error() -> Error {
    Error::Unusable("it is opreport's summary, which has no functions; run `opreport -d`, or `opreport -c` for recorded arcs".into())
}
