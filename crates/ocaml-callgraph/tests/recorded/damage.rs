//! Real files with random damage must give a result or an error, and never a panic.

use std::io::Cursor;

use input::Source;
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

/// The number of samples, if the input can be read.
fn samples(input: Vec<u8>, binary: std::path::PathBuf) -> Option<u64> {
    let options = stacks::Options { binaries: vec![binary.into()], ..Default::default() };
    let loaded = stacks::load(&mut Source::from_reader(Cursor::new(input)).read().ok()?, &options);
    let profile = loaded.ok()?.profile;
    output::flamegraph::write(&profile, false, &mut Vec::new()).ok()?;
    Some(profile.sample_count())
}

fn printed_samples(name: &str) -> u64 {
    String::from_utf8(read(name, "script.txt")).unwrap().matches("cpu-clock").count() as u64
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_damaged_recording_gains_no_samples(edits in edits(30), within in prop_oneof![Just(600), Just(6000), Just(usize::MAX)]) {
        let found = samples(damaged(read("tour-4.14", "perf.data"), within, &edits), fixture("tour-4.14").join("tour"));
        prop_assert!(found.unwrap_or(0) <= printed_samples("tour-4.14") + edits.len() as u64);
    }

    #[test]
    fn a_damaged_text_keeps_most_samples(edits in edits(30)) {
        let edits: Vec<(Index, u8)> = edits.into_iter().filter(|&(_, byte)| byte != 0).collect();
        let found = samples(damaged(read("tour-5.3", "script.txt"), usize::MAX, &edits), fixture("tour-5.3").join("tour"));
        prop_assert!(found.unwrap().abs_diff(printed_samples("tour-5.3")) <= 2 * edits.len() as u64);
    }

    #[test]
    fn a_damaged_opreport_keeps_most_samples_or_is_refused(edits in edits(6), name in prop_oneof![Just("fp53-c.txt"), Just("events-d.txt"), Just("threads-c.xml")]) {
        let found = samples(damaged(crate::oprofile::report(name), usize::MAX, &edits), "absent".into());
        prop_assert!(found.is_none_or(|found| found > 500));
    }

    #[test]
    fn folded_stacks_come_back_as_they_went_in(stacks in prop::collection::btree_map("prog(;[a-z][a-z<&( ]{0,4}[a-z](_\\[k\\])?){1,6}", 1..1000_u64, 1..20)) {
        let text: String = stacks.iter().map(|(stack, weight)| format!("{stack} {weight}\n")).collect();
        let loaded = stacks::load(&mut Source::from_reader(Cursor::new(text.clone())).read().unwrap(), &Default::default());
        let mut written = Vec::new();
        output::export::folded::write(&loaded.unwrap().profile, &mut written).unwrap();
        prop_assert_eq!(String::from_utf8(written).unwrap(), text);
    }

    #[test]
    fn a_damaged_saved_profile_is_read_or_refused(edits in edits(4)) {
        let mut bytes = Vec::new();
        std::io::Read::read_to_end(&mut flate2::read::GzDecoder::new(&crate::saved::format_1()[..]), &mut bytes).unwrap();
        prop_assert!(samples(damaged(bytes, usize::MAX, &edits), "absent".into()).is_none_or(|found| found > 0));
    }

    #[test]
    fn a_damaged_binary_loses_no_samples(edits in edits(400), name in prop_oneof![Just("tour-4.06"), Just("tour-5.3")]) {
        let directory = scratch();
        std::fs::write(directory.path().join("tour"), damaged(read(name, "tour"), usize::MAX, &edits)).unwrap();
        prop_assert_eq!(samples(read(name, "perf.data"), directory.path().join("tour")), Some(printed_samples(name)));
    }
}
