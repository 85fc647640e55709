//! The mended samples as `perf script` prints its own.

use std::io::{self, Write};

use profile::{Language, Profile, Unit};

use crate::text::printable;

/// Writes each sample with its call chain. A saved profile has no times, so its samples are laid end to end.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let names: Vec<String> =
        profile.function_ids().map(|id| printable(&profile.label(id)).into_owned()).collect();
    let event = Some(printable(&profile.event().name).replace(' ', "_"))
        .filter(|name| !name.is_empty())
        .unwrap_or("samples".into());
    let mut clock = 1_000_000_000_u64;
    for sample in profile.samples() {
        let thread = profile.thread(sample.thread);
        let command = Some(printable(&thread.command))
            .filter(|name| !name.is_empty())
            .unwrap_or("program".into());
        let tid = thread.tid.or(thread.pid).unwrap_or(1);
        clock = clock.saturating_add(if profile.event().unit == Unit::Nanoseconds {
            sample.weight
        } else {
            sample.count.saturating_mul(1_000_000)
        });
        let time = if sample.time > 0 { sample.time } else { clock };
        let (seconds, microseconds) = (time / 1_000_000_000, time % 1_000_000_000 / 1000);
        writeln!(
            out,
            "{command} {:5}/{tid:<5} {seconds:5}.{microseconds:06}: {:10} {event}: ",
            thread.pid.unwrap_or(tid),
            sample.weight
        )?;
        for (distance, node) in profile.tree.ancestry(sample.stack).enumerate() {
            let frame = profile.frame_at(node);
            let function = profile.function(frame.function);
            let binary = match function.language {
                _ if frame.inlined => "inlined".into(),
                Language::Kernel => "[kernel.kallsyms]".into(),
                _ if function.library.is_empty() => "[program]".into(),
                _ => format!("[{}]", printable(&function.library)),
            };
            let suffix =
                super::estimate_suffix(function.language, sample.estimated.contains(distance));
            writeln!(
                out,
                "\t{:16x} {}{suffix} ({binary})",
                frame.address,
                names[frame.function.index()]
            )?;
        }
        writeln!(out)?;
    }
    Ok(())
}
