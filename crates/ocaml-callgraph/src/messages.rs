//! Everything that goes to standard error.

use std::io::{self, Write};
use std::sync::Mutex;

use binary::runtime_names::CALL_GC;
use output::text::printable;
use profile::{Frame, FunctionId, Language, Profile, Unit};
use rayon::prelude::*;

use crate::progress::Progress;

pub(crate) fn say(message: &str) {
    // There is nowhere to report a closed standard error.
    let _ = writeln!(io::stderr(), "ocaml-callgraph: {}", printable(message));
}

pub(crate) struct Messages {
    is_quiet: bool,
    pub(crate) progress: Progress,
    /// Messages that wait their turn, from work that runs beside other work.
    held: Option<Mutex<Vec<String>>>,
}

impl Messages {
    pub(crate) fn new(is_quiet: bool) -> Messages {
        Messages { is_quiet, progress: Progress::new(is_quiet), held: None }
    }

    /// Runs `work` on each item in parallel. Its messages come out in the order of the items.
    pub(crate) fn in_parallel<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T, &Messages) -> R + Sync,
    ) -> Vec<R> {
        if let [only] = items {
            return vec![work(only, self)];
        }
        let held = |item: &T| {
            let messages = Messages { held: Some(Mutex::default()), ..Messages::new(true) };
            (work(item, &messages), messages.held.and_then(|held| held.into_inner().ok()))
        };
        let done: Vec<(R, Option<Vec<String>>)> = items.par_iter().map(held).collect();
        done.iter().flat_map(|(_, held)| held).flatten().for_each(|message| self.note(message));
        done.into_iter().map(|(result, _)| result).collect()
    }

    pub(crate) fn note(&self, message: &str) {
        if let Some(Ok(mut held)) = self.held.as_ref().map(Mutex::lock) {
            held.push(message.into());
        } else if !self.is_quiet {
            self.progress.aside(|| say(message));
        }
    }

    pub(crate) fn warn(&self, message: &str) {
        self.note(&format!("warning: {message}"));
    }

    /// For a result that is about lines, warns of what the binary could not say of them.
    pub(crate) fn warn_of_missing_lines(&self, profile: &Profile) {
        let is_own = |id: FunctionId| {
            profile.function(id).language == Language::Ocaml && profile.function(id).is_own()
        };
        let (with_line, without): (Vec<Frame>, Vec<Frame>) = profile
            .frames()
            .filter(|frame| is_own(frame.function) && frame.address != 0)
            .partition(|frame| frame.line > 0);
        // A few places can allocate most of the bytes, so in a memory profile we count bytes too.
        let bytes = profile.samples().iter().filter(|_| profile.event().unit == Unit::Bytes);
        let bytes_without: u64 = bytes
            .filter(|sample| {
                let frame = profile.frame_at(sample.stack);
                is_own(frame.function) && frame.address != 0 && frame.line == 0
            })
            .map(|sample| sample.weight)
            .sum();
        if 2 * without.len() > with_line.len() || bytes_without > profile.total_weight() / 10 {
            self.warn(
                "much of the program's own code has no lines; build it with -g, as dune does",
            );
        }
        let has_collected = profile.function_ids().any(|id| profile.function(id).name == CALL_GC);
        if has_collected && profile.function_ids().all(|id| profile.blocks_of(id).next().is_none())
        {
            self.note("no block sizes are known: they need OCaml 4.11 or later, its binary, and stacks through the collector");
        }
    }
}
