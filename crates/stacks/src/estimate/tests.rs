//! The estimates for hand-made samples, whose true stacks are known.

use profile::{Estimated, NodeId};

use super::collect::{Collector, Tag};
use crate::Options;
use crate::unwind::fixture::{Build, Program, ROOT, frame_size, names};
use crate::unwind::trace::End;

/// Where every whole stack ends.
const TOP: u64 = 0x7000_0000;

/// A thread, the true stack up to `Main`, and how the sample ends. It holds the frames before `|`.
type Sample = (u32, &'static str, End);

/// Each sample's stack after estimation, with a `|` after its observed frames if more follow.
fn estimate(samples: &[Sample], options: &Options) -> Vec<String> {
    let (program, mut collector) = (Program::new(Build::Ocaml5), Collector::new(options));
    for (time, &(thread, stack, end)) in (0..).zip(samples) {
        let whole = format!("{} {ROOT}", stack.replace("| ", ""));
        let mut frames =
            program.frames(&whole, TOP - whole.split(' ').map(frame_size).sum::<u64>());
        frames.truncate(stack.split(' ').position(|name| name == "|").unwrap_or(usize::MAX));
        let tag = Tag { thread, event: 0, time, weight: 1, count: 1, marker: None };
        collector.add(tag, &frames, end, Estimated::NONE);
    }
    super::complete(&mut collector, if options.exact_only { &[] } else { &[0] }, &program.modules);
    let forest = &collector.forest;
    let stack = |leaf: NodeId, last_observed: NodeId| {
        let name =
            |node| names([forest.site(node)]) + if node == last_observed { " |" } else { "" };
        let all: Vec<String> = forest.ancestry(leaf).map(name).collect();
        all.join(" ").replace(ROOT, "…")
    };
    collector.samples.iter().map(|sample| stack(sample.leaf, sample.last_observed)).collect()
}

#[test]
fn a_cut_stack_takes_the_callers_at_its_address_and_not_the_nearest_in_time() {
    let samples = [
        (1, "Token Print Main", End::Whole),
        (1, "Peek Token | Parse Main", End::Cut),
        (1, "Token Print Main", End::Whole),
        (1, "Peek Token Parse Main", End::Whole),
    ];
    assert_eq!(estimate(&samples, &Options::default())[1], "Peek Token | Parse Main …");
}

#[test]
fn calls_that_no_sample_shows_are_added_where_their_frames_fill_the_distance() {
    for (stack, expected) in [
        ("Peek Token | Parse Main", "Peek Token | Parse Main …"),
        ("Peek Token | Print Main", "Peek Token | Print Main …"),
    ] {
        let samples = [(1, stack, End::Cut), (1, "Main", End::Whole)];
        assert_eq!(estimate(&samples, &Options::default())[0], expected);
    }
}

#[test]
fn a_c_stack_goes_under_the_ocaml_frame_that_called_it() {
    let samples = [(1, "Token Print Main", End::Whole), (1, "sort Parse | Main", End::OnCStack)];
    assert_eq!(estimate(&samples, &Options::default())[1], "sort Parse | Main …");
}

#[test]
fn another_threads_samples_are_no_evidence() {
    let samples =
        [(1, "Peek Token Parse Main", End::Whole), (2, "Peek Token | Parse Main", End::Cut)];
    assert_eq!(estimate(&samples, &Options::default())[1], "Peek Token | [unknown caller]");
}

#[test]
fn a_lone_instruction_gets_its_only_callers_unless_estimates_are_off() {
    let samples = [(1, "Number | Parse Main", End::NoCallers)];
    assert_eq!(estimate(&samples, &Options::default()), ["Number | Parse Main …"]);
    let exact = Options { exact_only: true, ..Options::default() };
    assert_eq!(estimate(&samples, &exact), ["Number [unknown caller]"]);
}

#[test]
fn of_two_possible_callers_neither_is_shown_until_nearby_samples_favour_one() {
    let token = (1, "Token | Parse Main", End::NoCallers);
    assert_eq!(estimate(&[token], &Options::default()), ["Token | [missing frames] Main …"]);
    let number = (1, "Number | Parse Main", End::NoCallers);
    assert_eq!(estimate(&[number, token, number], &Options::default())[1], "Token | Parse Main …");
}
