//! Keeping a part of a profile. Every measure is narrowed, and the one that is shown decides
//! whether anything is left.

use std::collections::BTreeSet;

use crate::{Event, FunctionId, Language, Marker, NamePattern, Owner, Profile, Thread};

/// With coarse times, each end of a span is only known to within the resolution. That matters for
/// a span shorter than this many times the resolution.
const RESOLUTIONS_IN_A_SOUND_SPAN: u64 = 10;

/// What to keep. The parts apply in the order in which they are declared.
#[derive(Clone, Debug, Default)]
pub struct Filter<'a> {
    /// The first and the last moment to keep. Either end may be open.
    pub time: Option<[Option<Moment>; 2]>,
    /// For each field, the values of which a thread must have one, unless there are none.
    pub threads: Vec<(ThreadField, Vec<String>)>,
    /// As in pprof, a pattern may match a function's name or its file.
    pub patterns: Vec<(Pattern, &'a NamePattern)>,
    /// Whether to charge all other code to the nearest function of the user's.
    pub only_own: bool,
    /// Whether to take the repeated cycles out of each recursion.
    pub fold_recursion: bool,
}

/// A time on the samples' clock.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// The nanoseconds since the clock's start, or since the first sample.
    pub nanoseconds: u64,
    /// Whether it counts from the first sample.
    pub is_relative: bool,
}

/// What threads can be chosen by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadField {
    /// The process id.
    Pid,
    /// The thread id.
    Tid,
    /// The thread's name.
    Command,
}

/// What is done with the functions that a pattern matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// They are the user's own code, and no other is. This pattern may match a library too.
    Own,
    /// Only the samples with such a function on their stack are kept.
    Focus,
    /// The samples with such a function on their stack are dropped.
    Ignore,
    /// Their frames are taken out of the stacks.
    Hide,
}

/// Why a filter leaves nothing, or may not give what the user meant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    /// No sample has a time.
    NoTimes,
    /// This many samples have no time, and were dropped.
    Untimed(u64),
    /// The span is short beside the times' resolution, which is this many nanoseconds.
    CoarseTimes(u64),
    /// No sample is in the span. These are the first and the last time that there are.
    EmptySpan(u64, u64),
    /// No thread matches. These are the values that the field has.
    NoThread(ThreadField, BTreeSet<String>),
    /// This pattern matches no sampled function.
    NoFunction(Pattern, String),
    /// This pattern leaves no sample.
    NothingLeft(Pattern, String),
    /// No sampled function is the user's.
    NothingOwn,
    /// Blocks that were allocated are left, but none of them is in the shown measure, which has this name.
    NoSuchBlocks(String),
}

impl ThreadField {
    fn of(self, thread: &Thread) -> Option<String> {
        match self {
            // By default `perf script` prints one id, which for a main thread is both.
            ThreadField::Pid => thread.pid.or(thread.tid).map(|id| id.to_string()),
            ThreadField::Tid => thread.tid.map(|id| id.to_string()),
            ThreadField::Command => Some(thread.command.clone()),
        }
    }
}

impl Profile {
    /// Applies the filter. It fails if no sample is left, or if a pattern that matches nothing is a focus
    /// or is no regular expression. Lesser problems go to `warn`.
    pub fn filter(
        &mut self,
        filter: &Filter<'_>,
        warn: impl FnMut(Problem),
    ) -> Result<(), Problem> {
        self.narrow(filter, warn).map_err(|problem| {
            match self.samples().is_empty() && !self.all_sampled().is_empty() {
                true => Problem::NoSuchBlocks(self.event().name.clone()),
                false => problem,
            }
        })
    }

    fn narrow(
        &mut self,
        filter: &Filter<'_>,
        mut warn: impl FnMut(Problem),
    ) -> Result<(), Problem> {
        if let Some(span) = filter.time {
            self.keep_span(span, &mut warn)?;
        }
        for (field, wanted) in filter.threads.iter().filter(|(_, wanted)| !wanted.is_empty()) {
            self.keep_threads(*field, wanted)?;
        }
        for &(pattern, regex) in &filter.patterns {
            self.apply_pattern(pattern, regex, &mut warn)?;
        }
        if filter.only_own {
            if !self.has_sample_in(&self.stacks_with(&self.own_functions())) {
                return Err(Problem::NothingOwn);
            }
            self.keep_only_own();
        }
        if filter.fold_recursion {
            self.fold_recursion();
        }
        Ok(())
    }

    /// The functions whose names match, in the order of their ids, unless none of them was sampled.
    pub fn functions_matching(&self, pattern: &NamePattern) -> Option<Vec<FunctionId>> {
        let matches = pattern.matches(self, |_| []);
        let found = self.function_ids().filter(|id| matches[id.index()]);
        self.has_sample_in(&self.stacks_with(&matches)).then(|| found.collect())
    }

    /// For each node, whether its stack has one of the functions that are flagged.
    fn stacks_with(&self, functions: &[bool]) -> Vec<bool> {
        self.nearest(functions).iter().map(Option::is_some).collect()
    }

    fn has_sample_in(&self, stacks: &[bool]) -> bool {
        self.all_sampled().iter().any(|sample| stacks[sample.stack.index()])
    }

    fn keep_span(
        &mut self,
        span: [Option<Moment>; 2],
        warn: &mut impl FnMut(Problem),
    ) -> Result<(), Problem> {
        let (first, last) = self.time_span().ok_or(Problem::NoTimes)?;
        let absolute = |moment: Moment| {
            moment.nanoseconds.saturating_add(if moment.is_relative { first } else { 0 })
        };
        let (from, to) = (span[0].map_or(0, absolute), span[1].map_or(u64::MAX, absolute));
        if let count @ 1.. = self.untimed_count() {
            warn(Problem::Untimed(count));
        }
        let length = to.min(last).saturating_sub(from.max(first));
        if length / RESOLUTIONS_IN_A_SOUND_SPAN < self.time_resolution {
            warn(Problem::CoarseTimes(self.time_resolution));
        }
        let span = from..=to;
        self.retain_samples(|sample| sample.time > 0 && span.contains(&sample.time));
        let runs = std::mem::take(&mut self.runs).into_iter();
        self.runs = runs.filter_map(|run| run.within(&span)).collect();
        if self.samples().is_empty() { Err(Problem::EmptySpan(first, last)) } else { Ok(()) }
    }

    fn keep_threads(&mut self, field: ThreadField, wanted: &[String]) -> Result<(), Problem> {
        let values: Vec<_> = self.thread_ids().map(|id| field.of(self.thread(id))).collect();
        let is_wanted = |value: &Option<String>| value.as_ref().is_some_and(|v| wanted.contains(v));
        let is_kept: Vec<bool> = values.iter().map(is_wanted).collect();
        let threads = self.samples().iter().map(|sample| sample.thread.index());
        if !threads.clone().any(|thread| is_kept[thread]) {
            let present = threads.filter_map(|thread| values[thread].clone()).collect();
            return Err(Problem::NoThread(field, present));
        }
        self.retain_samples(|sample| is_kept[sample.thread.index()]);
        Ok(())
    }

    fn apply_pattern(
        &mut self,
        pattern: Pattern,
        regex: &NamePattern,
        warn: &mut impl FnMut(Problem),
    ) -> Result<(), Problem> {
        let is_its_library = |id| regex.is(self.function(id).library_name());
        let matches = match pattern {
            // As a regular expression, the library `re` would match `Core.read` too.
            Pattern::Own if self.function_ids().any(is_its_library) => {
                self.function_ids().map(is_its_library).collect()
            }
            Pattern::Own => regex.matches(self, |function| [&function.file, &function.library]),
            _ => regex.matches(self, |function| [&function.file]),
        };
        let has_match = self.stacks_with(&matches);
        if !self.has_sample_in(&has_match) {
            let problem = Problem::NoFunction(pattern, regex.to_string());
            if pattern == Pattern::Focus || regex.syntax_error().is_some() {
                return Err(problem);
            }
            warn(problem);
        }
        match pattern {
            Pattern::Own => {
                for id in self.function_ids() {
                    let function = self.function_mut(id);
                    let is_own = matches[id.index()] && function.language != Language::Marker;
                    function.owner = if is_own { Owner::User } else { Owner::Other };
                }
            }
            Pattern::Focus => self.retain_samples(|sample| has_match[sample.stack.index()]),
            Pattern::Ignore => self.retain_samples(|sample| !has_match[sample.stack.index()]),
            Pattern::Hide => {
                // Without these markers, a stack with frames missing would pass for a whole one.
                let kept = [Marker::UnknownCaller, Marker::Fiber, Marker::Gap];
                let is_kept = |id| kept.iter().any(|&marker| self.function(id).is(marker));
                let is_kept = Vec::from_iter(self.function_ids().map(is_kept));
                self.hide(|id| matches[id.index()] && !is_kept[id.index()])
            }
        }
        // The resident parts are of the whole process, and have no roots to be chosen by.
        if matches!(pattern, Pattern::Focus | Pattern::Ignore) && *self.event() != Event::resident()
        {
            self.measures.retain(|measure| measure.event != Event::resident());
        }
        if self.samples().is_empty() {
            return Err(Problem::NothingLeft(pattern, regex.to_string()));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn relative(from: u64, to: u64) -> Filter<'static> {
        let moment = |nanoseconds| Some(Moment { nanoseconds, is_relative: true });
        Filter { time: Some([moment(from), moment(to)]), ..Filter::default() }
    }

    #[test]
    fn each_filter_narrows_a_measure_that_is_not_shown() {
        let regex = "^f$".parse::<NamePattern>().unwrap();
        let by = |pattern| Filter { patterns: vec![(pattern, &regex)], ..Filter::default() };
        let threads = vec![(ThreadField::Tid, vec!["7".into()])];
        for (filter, expected) in [
            (relative(5, 15), &["main;g"][..]),
            (Filter { threads, ..Filter::default() }, &["h"]),
            (by(Pattern::Focus), &["main;f"]),
            (by(Pattern::Ignore), &["main;g", "h"]),
            (by(Pattern::Hide), &["main", "main;g", "h"]),
        ] {
            let mut profile = Profile::of(&[("main;f", 1), ("main;g", 1), ("h", 1)]);
            let thread = profile.add_thread(Thread { tid: Some(7), ..Thread::default() });
            profile.samples_mut()[2].thread = thread;
            let mut profile = profile.at_times([100, 110, 120]).with_copy("faults");
            profile.filter(&filter, |problem| panic!("{problem:?}")).unwrap();
            profile.show(1);
            assert_eq!(profile.stacks(), expected);
            assert_eq!(profile.check(), Ok(()));
        }
    }

    #[test]
    fn a_span_warns_of_missing_and_of_coarse_times() {
        let mut profile = Profile::of(&[("f", 1), ("g", 1), ("h", 1)]).at_times([0, 100, 900]);
        profile.time_resolution = 20;
        for (to, expected) in [
            (500, &[Problem::Untimed(1)][..]),
            (10, &[Problem::Untimed(1), Problem::CoarseTimes(20)]),
        ] {
            let (mut profile, mut problems) = (profile.clone(), Vec::new());
            profile.filter(&relative(0, to), |problem| problems.push(problem)).unwrap();
            assert_eq!((&problems[..], profile.stacks()), (expected, vec!["g".into()]));
        }
    }
}
