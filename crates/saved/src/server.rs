//! A pprof file that Pyroscope and Parca take with their default limits.

use std::io::{self, Write};
use std::time::SystemTime;

use profile::{
    ESTIMATE_SUFFIX, Estimated, Frame, Function, Measure, NodeId, Profile, Run, Sample, Thread,
};
use rustc_hash::FxHashMap;

use crate::write::{encode, gzip};

const MAX_SAMPLES: usize = 16_000;
/// Pyroscope takes 4 MiB unpacked, but only half of that in one burst.
const MAX_BYTES: usize = 2_000_000;

/// Writes the profile, and gives the number of samples whose rare stacks were shortened to make it fit.
pub fn write_for_server(profile: &Profile, out: &mut dyn Write) -> io::Result<u64> {
    let whole = reduced(profile);
    let mut nodes = whole.tree.node_count();
    loop {
        let mut thinned = whole.clone();
        let shortened = thinned.keep_commonest_calls(nodes);
        // This leaves out the functions and frames that no stack has any longer.
        let (thinned, mut bytes) = (reduced(&thinned), Vec::new());
        if thinned.stored_samples() <= MAX_SAMPLES {
            encode(&thinned, &mut bytes)?;
        }
        if (1..=MAX_BYTES).contains(&bytes.len()) {
            return gzip(out, |out| out.write_all(&bytes)).map(|()| shortened);
        } else if nodes == 0 {
            return Err(io::Error::other(
                "it has too many distinct lines for a server; narrow it with --focus or --event",
            ));
        }
        nodes = nodes * 2 / 3;
    }
}

/// The profile without what the servers drop or have no use for: times, addresses, ids and the command line.
/// They drop numeric labels too, so each estimate becomes a function of its own.
fn reduced(profile: &Profile) -> Profile {
    let mut summed = profile.clone();
    summed.forget_times();
    let (mut reduced, mut frames) = (Profile::new(profile.event().clone()), FxHashMap::default());
    for (index, Measure { event, samples }) in summed.measures().iter().enumerate() {
        let reduce = |sample: &Sample| {
            let frame = |(distance, node): (usize, NodeId)| {
                let is_estimate = sample.estimated.contains(distance);
                *frames.entry((profile.tree.label(node), is_estimate)).or_insert_with(|| {
                    let Frame { function, line, inlined, .. } = profile.frame_at(node);
                    let mut function = Function::clone(profile.function(function));
                    function.name += if is_estimate { ESTIMATE_SUFFIX } else { "" };
                    let function = reduced.add_function(function);
                    reduced.add_frame(Frame { function, line, inlined, ..Frame::default() })
                })
            };
            let path: Vec<_> = profile.tree.ancestry(sample.stack).enumerate().map(frame).collect();
            let stack = reduced.tree.extend(NodeId::ROOT, path.into_iter().rev());
            let thread = Thread { pid: None, tid: None, ..profile.thread(sample.thread).clone() };
            Sample {
                stack,
                estimated: Estimated::NONE,
                thread: reduced.add_thread(thread),
                ..*sample
            }
        };
        let samples = samples.iter().map(reduce).collect();
        match index {
            0 => *reduced.samples_mut() = samples,
            _ => reduced.add_measure(Measure { event: event.clone(), samples }),
        }
    }
    reduced.forget_times();
    let Run { start, elapsed, .. } = Run::summary(&profile.runs_with_elapsed());
    // Parca would file a profile without a start under 1970.
    let (is_start_estimated, start) = (start.is_none(), start.or(Some(SystemTime::now())));
    reduced.runs.push(Run { start, is_start_estimated, elapsed, ..Run::default() });
    reduced
}
