//! Reading back what `export --format perf-script` wrote.

use events::{ChainFrame, FinalFrame, NamedFrames, NamedSamples};
use profile::Unit;

use crate::folded::parse_frame;

/// What the export gives as the binary of the program's own frames.
const PROGRAM: &[u8] = b"[program]";

/// Takes the units out of the events' names, and takes the stacks as they are.
pub(super) fn restore(script: &mut NamedSamples) {
    for event in &mut script.measures {
        let stated = event.name.strip_suffix('/').and_then(|name| name.rsplit_once("/unit="));
        if let Some((name, unit)) = stated.and_then(|(name, unit)| Some((name, Unit::named(unit)?)))
        {
            (event.name, event.unit) =
                (if unit.is_known() { name.into() } else { String::new() }, unit);
        }
    }
    let NamedFrames::Chains(frames) = &script.frames else { return };
    let has_all_stacks = script.samples.iter().all(|sample| sample.stack != profile::NodeId::ROOT);
    if has_all_stacks && frames.iter().any(|frame| frame.binary == PROGRAM) {
        script.frames = NamedFrames::Final(frames.iter().map(final_frame).collect());
    }
}

fn final_frame(frame: &ChainFrame) -> FinalFrame {
    let name = if frame.symbol.is_empty() { "[unknown]" } else { &frame.symbol };
    FinalFrame { is_kernel: frame.is_kernel, is_inlined: frame.is_inlined, ..parse_frame(name) }
}
