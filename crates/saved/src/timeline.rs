//! A measure's samples one by one, with their order and times.
//!
//! A pprof sample, here called a row, holds only the sums for one stack and thread. The timeline
//! refers to rows by their place in the file, so a stack is stored once however often it was seen.

use profile::Sample;

use crate::error::{Error, damaged};
use crate::proto::Timeline;

/// The most samples in one message, which keeps it far below the limit on a message's size.
const PIECE: usize = 1 << 16;

/// The pieces of one measure's timeline. `rows` has the row of each sample.
pub(crate) fn encode(measure: u32, samples: &[Sample], rows: &[u32]) -> Vec<Timeline> {
    let piece = |(samples, rows): (&[Sample], &[u32])| {
        let mut last_time = 0;
        let step = |sample: &Sample| {
            sample.time.wrapping_sub(std::mem::replace(&mut last_time, sample.time)).cast_signed()
        };
        Timeline {
            measure,
            row: rows.to_vec(),
            time_step: samples.iter().map(step).collect(),
            weight: samples.iter().map(|sample| sample.weight).collect(),
            count: samples.iter().map(|sample| sample.count).collect(),
        }
    };
    samples.chunks(PIECE).zip(rows.chunks(PIECE)).map(piece).collect()
}

/// The samples of one measure. `rows` has its sums, which the pieces must add up to exactly.
pub(crate) fn decode(pieces: &[&Timeline], mut rows: Vec<Sample>) -> Result<Vec<Sample>, Error> {
    let mismatch = || damaged("its timeline does not add up to its samples");
    let mut samples = Vec::with_capacity(pieces.iter().map(|piece| piece.row.len()).sum());
    for Timeline { row, time_step, weight, count, .. } in pieces {
        if [time_step.len(), weight.len(), count.len()] != [row.len(); 3] {
            return Err(damaged("the lists of its timeline differ in length"));
        }
        let mut time = 0_u64;
        for (index, &row) in row.iter().enumerate() {
            let (weight, count) = (weight[index], count[index]);
            let rest = rows.get_mut(row as usize).ok_or_else(mismatch)?;
            rest.weight = rest.weight.checked_sub(weight).ok_or_else(mismatch)?;
            rest.count = rest.count.checked_sub(count).ok_or_else(mismatch)?;
            time = time.wrapping_add_signed(time_step[index]);
            samples.push(Sample { weight, count, time, ..*rest });
        }
    }
    if rows.iter().any(|rest| rest.weight > 0 || rest.count > 0) {
        return Err(mismatch());
    }
    Ok(samples)
}
