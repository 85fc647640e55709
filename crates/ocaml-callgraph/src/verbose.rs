//! `-v`: the reasons that the other crates log, each said once.

use std::collections::BTreeSet;
use std::sync::Mutex;

use log::{LevelFilter, Log, Metadata, Record};

use crate::messages::say;

/// This holds what has been said, since a reason can apply to thousands of samples.
struct Reasons(Mutex<BTreeSet<String>>);

static REASONS: Reasons = Reasons(Mutex::new(BTreeSet::new()));

pub(crate) fn enable() {
    if log::set_logger(&REASONS).is_ok() {
        log::set_max_level(LevelFilter::Debug);
    }
}

impl Log for Reasons {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("ocaml_callgraph")
    }

    fn log(&self, record: &Record<'_>) {
        let reason = record.args().to_string();
        if self.enabled(record.metadata())
            && self.0.lock().is_ok_and(|mut said| said.insert(reason.clone()))
        {
            say(&reason);
        }
    }

    fn flush(&self) {}
}
