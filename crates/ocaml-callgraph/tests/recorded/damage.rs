//! Real files with random damage must give a result or an error, and never a panic.

use std::io::Cursor;

use input::Unread;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::support::scratch;
use crate::{fixture, read};

pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = prop::test_runner::RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

fn edits(most: usize) -> impl Strategy<Value = Vec<(Index, u8)>> {
    prop::collection::vec(
        (any::<Index>(), prop_oneof![any::<u8>(), Just(0), Just(0xFF), Just(b'\n')]),
        1..most,
    )
}

fn damaged(mut bytes: Vec<u8>, within: usize, edits: &[(Index, u8)]) -> Vec<u8> {
    let within = within.min(bytes.len());
    edits.iter().for_each(|(at, byte)| bytes[at.index(within)] = *byte);
    bytes
}

fn load(input: Vec<u8>, options: &stacks::Options) -> Option<profile::Profile> {
    Some(
        lab::samples::load(Unread::from_reader(Cursor::new(input)), options, Default::default())
            .ok()?
            .profile,
    )
}

/// The number of samples, if the input can be read.
fn samples(input: Vec<u8>, binary: std::path::PathBuf) -> Option<u64> {
    let options = stacks::Options { binaries: vec![binary.into()], ..Default::default() };
    let profile = load(input, &options)?;
    output::flamegraph::write(&profile, false, None, &mut Vec::new()).ok()?;
    Some(profile.sample_count())
}

fn printed_samples(name: &str) -> u64 {
    String::from_utf8(read(name, "script.txt")).unwrap().matches("cpu-clock").count() as u64
}

/// Damages the first `within` bytes in many ways. Each copy must be refused or have a plausible number of
/// samples, and at least a fifth must be read, so that a reader which refuses everything does not pass.
#[track_caller]
fn assert_read_or_refused(
    intact: &[u8],
    (within, most_edits): (usize, usize),
    binary: &std::path::Path,
    is_plausible: impl Fn(u64, usize) -> bool,
) {
    const CASES: u32 = 40;
    assert!(samples(intact.into(), binary.into()).is_some_and(|found| is_plausible(found, 0)));
    let read = std::cell::Cell::new(0);
    let check = |edits: Vec<(Index, u8)>| {
        let found = samples(damaged(intact.into(), within, &edits), binary.into());
        read.set(read.get() + u32::from(found.is_some()));
        prop_assert!(found.is_none_or(|found| is_plausible(found, edits.len())));
        Ok(())
    };
    prop::test_runner::TestRunner::new(seeded(CASES)).run(&edits(most_edits), check).unwrap();
    assert!(read.get() >= CASES / 5, "only {} of {CASES} were read", read.get());
}

#[test]
fn a_damaged_recording_gains_no_samples() {
    let (recording, most) = (read("tour-4.14", "perf.data"), printed_samples("tour-4.14"));
    for damage in [(600, 6), (6000, 30), (usize::MAX, 30)] {
        let is_plausible = |found, edits| (1..=most + edits as u64).contains(&found);
        assert_read_or_refused(
            &recording,
            damage,
            &fixture("tour-4.14").join("tour"),
            is_plausible,
        );
    }
}

#[test]
fn a_damaged_recording_by_a_newer_perf_is_read_or_refused() {
    let pipe = crate::oprofile::unpacked(&fixture("clock-5.3-fp").join("tracepoints.pipe.xz"));
    for recording in [read("clock-5.3-fp", "defer.data"), read("clock-5.3-fp", "leader.data"), pipe]
    {
        assert_read_or_refused(&recording, (usize::MAX, 20), "absent".as_ref(), |found, _| {
            found > 0
        });
    }
}

#[test]
fn a_damaged_opreport_keeps_most_samples_or_is_refused() {
    for name in ["fp53-c.txt", "events-d.txt", "threads-c.xml"] {
        let report = crate::oprofile::report(name);
        assert_read_or_refused(&report, (usize::MAX, 6), "absent".as_ref(), |found, _| found > 500);
    }
}

#[test]
fn a_damaged_saved_profile_is_read_or_refused() {
    let mut bytes = Vec::new();
    std::io::copy(&mut flate2::read::GzDecoder::new(&crate::saved::format_1()[..]), &mut bytes)
        .unwrap();
    assert_read_or_refused(&bytes, (usize::MAX, 4), "absent".as_ref(), |found, _| found > 0);
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_damaged_text_keeps_most_samples(edits in edits(30)) {
        let edits: Vec<(Index, u8)> = edits.into_iter().filter(|&(_, byte)| byte != 0).collect();
        let found = samples(damaged(read("tour-5.3", "script.txt"), usize::MAX, &edits), fixture("tour-5.3").join("tour"));
        prop_assert!(found.unwrap().abs_diff(printed_samples("tour-5.3")) <= 2 * edits.len() as u64);
    }

    #[test]
    fn folded_stacks_come_back_as_they_went_in(stacks in prop::collection::btree_map("prog(;[a-z][a-z<&( ]{0,4}[a-z](_\\[k\\])?){1,6}", 1..1000_u64, 1..20)) {
        let text: String = stacks.iter().map(|(stack, weight)| format!("{stack} {weight}\n")).collect();
        let profile = load(text.clone().into(), &Default::default()).unwrap();
        let mut written = Vec::new();
        output::export::folded::write(&profile, &mut written).unwrap();
        prop_assert_eq!(String::from_utf8(written).unwrap(), text);
    }

    #[test]
    fn a_damaged_binary_loses_no_samples(edits in edits(400), name in prop_oneof![Just("tour-4.06"), Just("tour-5.3")]) {
        let directory = scratch();
        std::fs::write(directory.path().join("tour"), damaged(read(name, "tour"), usize::MAX, &edits)).unwrap();
        prop_assert_eq!(samples(read(name, "perf.data"), directory.path().join("tour")), Some(printed_samples(name)));
    }
}
