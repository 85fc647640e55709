//! The samples, with their unwound stacks, as `perf script` prints its own.
//!
//! The Firefox Profiler counts each entry once, whatever its period. A heavy sample is therefore
//! written as several entries with its time, whose periods add up to its weight.

use std::fmt::Write as _;
use std::io::{self, Write};

use profile::{Cost, Event, Language, Profile, Sample, Unit};
use rustc_hash::FxHashMap;

use super::marks::estimate_suffix;
use crate::text::{percent, printable};

/// Entries get lighter until counting them gives every function's share to within so many points.
const TOLERANCE: f64 = 0.25;
/// Entries stop getting lighter when there are this many, or this many for each sample if that is more.
const ENOUGH_ENTRIES: u64 = 100_000;
const ENOUGH_ENTRIES_A_SAMPLE: u64 = 4;

/// The samples of a profile, divided into entries.
pub struct Entries<'a> {
    profile: &'a Profile,
    /// The profile's samples, each with its number of entries as its weight.
    counted: Vec<Sample>,
    /// The most points by which a function's share of the entries differs from its true share.
    error: f64,
}

impl<'a> Entries<'a> {
    /// Finds few entries that keep the shares. With equal weights, each sample that was taken is one.
    pub fn new(profile: &'a Profile) -> Entries<'a> {
        let (costs, total) = (profile.function_costs(), profile.total_weight());
        let enough = ENOUGH_ENTRIES.max(ENOUGH_ENTRIES_A_SAMPLE * profile.samples().len() as u64);
        let mut period = (total / profile.sample_count().clamp(1, enough)).max(1);
        loop {
            let counted = count_entries(profile.samples(), period);
            let entries: u64 = counted.iter().map(|sample| sample.weight).sum();
            let parts = |cost: &Cost| [cost.exclusive, cost.inclusive, cost.estimated];
            let true_shares = costs.iter().flat_map(parts).map(|part| percent(part, total));
            let error = (profile.function_costs_in(&counted).iter().flat_map(parts))
                .zip(true_shares)
                .map(|(part, share)| (percent(part, entries) - share).abs())
                .fold(0.0, f64::max);
            if error <= TOLERANCE || entries >= enough || period == 1 {
                return Entries { profile, counted, error };
            }
            period /= 2;
        }
    }

    /// Says so if a viewer that counts entries will show wrong shares.
    pub fn warning(&self) -> Option<String> {
        (self.error > TOLERANCE).then(|| {
            format!(
                "the weights are so unequal that the Firefox Profiler, which ignores periods, will be off by \
                 up to {:.1} points; use --format firefox",
                self.error
            )
        })
    }

    /// Writes the entries in the order of time. An unknown time is written as 0.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let profile = self.profile;
        let names: Vec<String> =
            profile.function_ids().map(|id| printable(&profile.label(id)).into_owned()).collect();
        // The viewer takes `inlined` for a library, and would split a function that is inlined only
        // in some places into two.
        let mut is_always_inlined = vec![true; names.len()];
        for frame in profile.frames() {
            is_always_inlined[frame.function.index()] &= frame.inlined;
        }
        let Event { name, unit } = profile.event();
        let event = match name.as_str() {
            "" => if unit.is_known() { "samples" } else { "weight" }.into(),
            name => printable(name).replace(' ', "_"),
        };
        // The name alone would not say what the periods of `page-faults` are, for one.
        let is_implied = *unit == Unit::Samples || Event::new(name, true).unit == *unit;
        let event = if is_implied { event } else { format!("{event}/unit={}/", unit.name()) };
        let mut samples: Vec<_> = profile.samples().iter().zip(&self.counted).collect();
        samples.sort_by_key(|(sample, _)| sample.time);
        for (sample, &Sample { weight: entries, .. }) in samples {
            let thread = profile.thread(sample.thread);
            let command = if thread.command.is_empty() { "program" } else { &thread.command };
            let tid = thread.tid.or(thread.pid).unwrap_or(1);
            let (command, pid) = (printable(command), thread.pid.unwrap_or(tid));
            let (seconds, micros) =
                (sample.time / 1_000_000_000, sample.time % 1_000_000_000 / 1000);
            let chain = call_chain(profile, sample, &names, &is_always_inlined);
            for entry in 0..entries {
                let period = sample.weight / entries + u64::from(entry < sample.weight % entries);
                writeln!(
                    out,
                    "{command} {pid:5}/{tid:<5} {seconds:5}.{micros:06}: {period:10} {event}: \n{chain}"
                )?;
            }
        }
        Ok(())
    }
}

/// Gives each sample about one entry for each `period` of its weight, and at least one so that no
/// weight is lost. What rounding adds or takes is made up for in the next sample of the same stack.
fn count_entries(samples: &[Sample], period: u64) -> Vec<Sample> {
    let mut sums: FxHashMap<_, (u64, u64)> = FxHashMap::default();
    let count = |sample: &Sample| {
        let (weight, written) =
            sums.entry((sample.stack, sample.estimated, sample.thread)).or_default();
        *weight += sample.weight;
        let entries = ((*weight + period / 2) / period).saturating_sub(*written).max(1);
        *written += entries;
        Sample { weight: entries, ..*sample }
    };
    samples.iter().map(count).collect()
}

fn call_chain(profile: &Profile, sample: &Sample, names: &[String], is_inlined: &[bool]) -> String {
    let mut chain = String::new();
    for (distance, node) in profile.tree.ancestry(sample.stack).enumerate() {
        let frame = profile.frame_at(node);
        let function = profile.function(frame.function);
        let binary = match function.language {
            _ if is_inlined[frame.function.index()] => "inlined".into(),
            Language::Kernel => "[kernel.kallsyms]".into(),
            Language::Ocaml => "[program]".into(),
            _ if function.library.is_empty() => "[program]".into(),
            _ => format!("[{}]", printable(&function.library)),
        };
        let suffix = estimate_suffix(function.language, sample.estimated.contains(distance));
        let name = &names[frame.function.index()];
        // Writing to a string cannot fail.
        let _ = writeln!(chain, "\t{:16x} {name}{suffix} ({binary})", frame.address);
    }
    chain
}
