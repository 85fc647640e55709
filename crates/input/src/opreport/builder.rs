//! What both forms of a report are read into.

use std::collections::BTreeMap;

use events::{CallArc, NamedFrames, NamedSample, NamedSamples, Symbol};
use indexmap::IndexSet;
use profile::{Event, NodeId, Thread};
use rustc_hash::FxBuildHasher;

use crate::Error;

/// Which event a count is of, and in which thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Class {
    pub(super) event: u32,
    pub(super) thread: u32,
}

impl Class {
    pub(super) fn arc(self, caller: u32, callee: u32, count: u64) -> CallArc {
        CallArc { caller, callee, measure: self.event, thread: self.thread, count }
    }
}

#[derive(Default)]
pub(super) struct Builder {
    pub(super) report: NamedSamples,
    pub(super) events: Vec<String>,
    pub(super) arcs: Vec<CallArc>,
    symbols: IndexSet<Symbol, FxBuildHasher>,
    threads: IndexSet<Thread, FxBuildHasher>,
}

impl Builder {
    pub(super) fn symbol(&mut self, mut symbol: Symbol) -> u32 {
        // A binary without symbols has one that stands for all its code.
        if symbol.name == "(no symbols)" || symbol.name.starts_with('/') {
            if symbol.name.starts_with('/') && symbol.name.ends_with(&symbol.image) {
                symbol.image = symbol.name;
            }
            symbol = Symbol { image: symbol.image, ..Symbol::default() };
        }
        let name = file_name(&symbol.image);
        symbol.is_kernel = matches!(name, "kallsyms" | "no-vmlinux")
            || name.starts_with("vmlinux")
            || name.ends_with(".ko")
            || symbol.address.is_some_and(|address| address >> 48 == 0xFFFF);
        self.symbols.insert_full(symbol).0 as u32
    }

    pub(super) fn thread(&mut self, application: &str, pid: Option<u32>, tid: Option<u32>) -> u32 {
        // operf sometimes takes itself for the program that it started.
        let command =
            Some(file_name(application)).filter(|&name| name != "operf").unwrap_or_default();
        self.threads
            .insert_full(Thread { command: command.into(), pid, tid, ..Thread::default() })
            .0 as u32
    }

    /// Adds a function's samples: those of its instructions, and any that these leave over.
    pub(super) fn add_samples(
        &mut self,
        symbol: u32,
        class: Class,
        mut count: u64,
        details: impl Iterator<Item = (u64, u64)>,
    ) {
        let Class { event: measure, thread } = class;
        let stack = self.report.paths.child(NodeId::ROOT, symbol);
        let details = details.map(|(address, at_address)| (Some(address), at_address));
        for (address, wanted) in details.chain([(None, u64::MAX)]) {
            let taken = wanted.min(count);
            count -= taken;
            if taken > 0 {
                let sample = NamedSample {
                    stack,
                    address,
                    measure,
                    thread,
                    time: 0,
                    weight: taken,
                    count: taken,
                };
                self.report.samples.push(sample);
            }
        }
    }

    pub(super) fn finish(mut self) -> NamedSamples {
        if self.events.is_empty() {
            self.events.push(String::new());
        }
        let mut threads: Vec<Thread> = self.threads.into_iter().collect();
        // A report on one program does not name it, but that is where most samples are.
        let symbol_of =
            |sample: &NamedSample| &self.symbols[self.report.paths.label(sample.stack) as usize];
        let is_program = |symbol: &Symbol| !symbol.is_kernel && !symbol.image.contains(".so");
        let in_programs = self.report.samples.iter().filter(|sample| is_program(symbol_of(sample)));
        let mut counts: BTreeMap<&str, u64> = BTreeMap::new();
        for sample in in_programs {
            let count = counts.entry(&symbol_of(sample).image).or_default();
            *count = count.saturating_add(sample.count);
        }
        let program = counts.into_iter().max_by_key(|&(_, count)| count);
        for thread in threads.iter_mut().filter(|thread| thread.command.is_empty()) {
            thread.command = program.map_or("", |(image, _)| file_name(image)).into();
        }
        NamedSamples {
            measures: self.events.iter().map(|name| Event::new(name, false)).collect(),
            threads,
            frames: NamedFrames::Symbols(self.symbols.into_iter().collect(), self.arcs),
            ..self.report
        }
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub(super) fn summary_error() -> Error {
    Error::Unusable("it is opreport's summary, which has no functions; run `opreport -d`, or `opreport -c` for recorded arcs".into())
}
