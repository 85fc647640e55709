//! `tour.ml` prints its own call stack at each place where it spins. Those are the truth.

use std::collections::BTreeSet;
use std::path::Path;

use input::Unread;
use profile::{Language, Profile};

/// A caller: its name where the runtime knows it, the line of its call, and whether it is inlined.
type Call = (Option<String>, u32, bool);

/// Reads `Called from Tour.wrapper in file "tour.ml" (inlined), line 29, characters 37-53`.
pub(crate) fn printed_stacks(printed: &str) -> BTreeSet<Vec<Call>> {
    let call = |line: &str| {
        let (place, position) = line.strip_prefix("Called from ")?.split_once(", line")?;
        let number =
            position.trim_start_matches(['s', ' ']).split([',', '-']).next()?.parse().ok()?;
        let name = place.split_once(" in file").map(|(name, _)| name.replace("__", "."));
        Some((name, number, place.ends_with("(inlined)")))
    };
    printed.split("stack ").skip(1).map(|stack| stack.lines().filter_map(call).collect()).collect()
}

fn load(input: &Path, binaries: &[&Path]) -> Profile {
    if input.to_string_lossy().ends_with(".pb.gz") {
        return saved::read(
            flate2::read::GzDecoder::new(std::fs::File::open(input).unwrap()),
            None,
            false,
        )
        .unwrap();
    }
    let binaries = binaries.iter().map(|&path| path.into()).collect();
    let options = stacks::Options { binaries, exact_only: true, ..Default::default() };
    let loaded = lab::samples::load(Unread::open(input).unwrap(), &options, Default::default());
    loaded.unwrap().profile
}

/// Checks that the callers of `Tour.spin` are those that it printed, all of them and no others.
#[track_caller]
pub(crate) fn assert_stacks_are_printed(input: &Path, binaries: &[&Path], printed: &str) {
    let profile = load(input, binaries);
    let truth = printed_stacks(printed);
    let has_names = truth.iter().flatten().all(|call| call.0.is_some());
    let (mut ours, mut spins, mut cut) = (BTreeSet::new(), 0, 0);
    for sample in profile.samples() {
        let mut frames = profile.tree.ancestry(sample.stack).map(|node| profile.frame_at(node));
        let name = |frame: &profile::Frame| profile.function(frame.function).name.clone();
        if name(&frames.next().unwrap()) != "Tour.spin" {
            continue;
        }
        spins += 1;
        let callers: Vec<profile::Frame> = frames.collect();
        if !callers.iter().any(|frame| name(frame) == "caml_program") {
            cut += 1;
            continue;
        }
        let is_source = |frame: &&profile::Frame| {
            profile.function(frame.function).language == Language::Ocaml
                && !name(frame).starts_with("caml_")
        };
        // We add the line to the names of lambdas and namesakes.
        let path = |name: String| match name.split_once(':') {
            Some((path, rest)) => format!("{path}{}", if rest.ends_with(')') { ")" } else { "" }),
            None => name,
        };
        let call = |frame: &profile::Frame| {
            (has_names.then(|| path(name(frame))), frame.line, frame.inlined)
        };
        ours.insert(callers.iter().filter(is_source).map(call).collect::<Vec<Call>>());
    }
    assert_eq!(truth.len(), 8, "the program printed:\n{printed}");
    assert_eq!(ours, truth, "{}", input.display());
    assert!(cut * 8 <= spins + 8, "{cut} of {spins} samples are not whole in {}", input.display());
}
