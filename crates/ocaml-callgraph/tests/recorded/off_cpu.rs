//! `perf record --off-cpu` needs a perf with BPF programs, so these recordings are put together
//! here, in the two layouts that perf's source gives.

use crate::support::{Tool, scratch};

const IDENTIFIER_IP_TID_TIME_PERIOD: u64 = 1 << 16 | 1 << 8 | 0b111;
const CALLCHAIN: u64 = 1 << 5;
const RAW: u64 = 1 << 10;
const CONTEXT_USER: u64 = -512_i64 as u64;
const MILLISECOND: u64 = 1_000_000;

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn record(kind: u32, body: &[u8]) -> Vec<u8> {
    const IN_USER_SPACE: u16 = 2;
    let size = 8 + body.len() as u16;
    [&kind.to_le_bytes()[..], &IN_USER_SPACE.to_le_bytes(), &size.to_le_bytes(), body].concat()
}

fn ids(first: u64, second: u64) -> u64 {
    first | second << 32
}

/// A pipe-mode recording, in which thread 11 of process 10 ran for 3 ms before these samples.
fn recording(off_cpu_fields: u64, samples: &[Vec<u8>]) -> Vec<u8> {
    let event = |id: u64, number: u64, fields: u64, name: &[u8; 16]| {
        let attr = [ids(1, 64), number, 1, IDENTIFIER_IP_TID_TIME_PERIOD | fields, 0, 0, 0, 0, id];
        [record(64, &words(&attr)), record(78, &[&words(&[2, id])[..], name].concat())].concat()
    };
    let clock = |time: u64| record(9, &words(&[1, 0x1000, ids(10, 11), time, MILLISECOND]));
    let start = [
        [&b"PERFILE2"[..], &words(&[16])].concat(),
        event(1, 0, 0, b"cpu-clock\0\0\0\0\0\0\0"),
        event(2, 10, off_cpu_fields, b"offcpu-time\0\0\0\0\0"),
        [1, 2, 3].map(|time| clock(time * MILLISECOND)).concat(),
    ];
    [start.concat(), samples.iter().flat_map(|body| record(9, body)).collect()].concat()
}

#[test]
fn off_cpu_samples_are_the_waiting_of_the_thread_that_they_name() {
    let made_up = u64::MAX << 32;
    let old = |period| words(&[2, 0x1000, ids(10, 11), made_up, period, 2, CONTEXT_USER, 0x1000]);
    let new = |ids: u64, time: u64, period: u64| {
        let raw = [words(&[ids, period, 2, CONTEXT_USER, 0x1000, 0]), vec![0; 4]].concat();
        [words(&[2, 0, 0, time, 1]), (raw.len() as u32).to_le_bytes().into(), raw].concat()
    };
    let [short, long] = [7 * MILLISECOND, 90 * MILLISECOND];
    let directory = scratch();
    for (bytes, elapsed) in [
        (recording(CALLCHAIN, &[old(short), old(long)]), 2),
        // Some versions have the two ids the wrong way round in the samples that come at once.
        (
            recording(
                RAW,
                &[new(ids(11, 10), 93 * MILLISECOND, long), new(ids(10, 11), made_up, short)],
            ),
            92,
        ),
    ] {
        let report = Tool::at(directory.path()).piping(bytes.clone()).report("--by thread");
        assert_eq!(
            (&report.0["event"], &report.0["total"]),
            (&"wall".into(), &(100 * MILLISECOND).into())
        );
        assert_eq!(report.inclusive(":11 10/11"), 100.0);
        assert_eq!(report.0["runs"][0]["elapsed_nanoseconds"], elapsed * MILLISECOND);
        let folded = Tool::at(directory.path()).piping(bytes).folded("");
        assert_eq!(folded.share_with("[waiting: "), 97.0);
    }
}
