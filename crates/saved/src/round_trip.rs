//! Tests that write profiles and read them back, whole and damaged.

use std::io::Read;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use profile::{
    Estimated, Event, Exit, Frame, Function, Measure, NodeId, Profile, Run, Sample, SourceCheck,
    Thread, Unit,
};

use crate::proto::{self, LANGUAGES, Message, OWNERS};

const SECOND: Duration = Duration::from_secs(1);

fn random_run(rng: &mut Rng) -> Run {
    let mut time = || rng.bool().then(|| Duration::from_nanos(rng.u64(..1 << 60)));
    let (start, elapsed, processor_time) = (time(), time(), time());
    Run {
        command_line: vec!["a b\n".into(), String::new()],
        start: start.map(|since| SystemTime::UNIX_EPOCH + since),
        is_start_estimated: rng.bool(),
        clock_at_start: rng.bool().then(|| rng.u64(..)),
        elapsed,
        processor_time,
        exit: [None, Some(Exit::Status(0)), Some(Exit::Signal(9))][rng.usize(..3)],
        compiler: rng.bool().then(|| "5.3.0".into()),
        approximate: rng.bool().then(|| "no safe point".into()),
        following: rng.bool().then(|| profile::Following {
            live_bytes: vec![(rng.u64(..), rng.u64(..)); rng.usize(..3)],
            heap_at_end: rng.bool().then(|| rng.u64(..)),
            lost: rng.u64(..),
            is_attached: rng.bool(),
            may_have_garbage: rng.bool(),
        }),
    }
}

/// A profile whose events, names and times are chosen to collide and to reach their extremes.
fn random_profile(rng: &mut Rng) -> Profile {
    let event = |rng: &mut Rng| Event {
        name: ["", "cpu-clock:u", "samples", "a b", "a-b", "a_b_samples"][rng.usize(..6)].into(),
        unit: [
            Unit::Nanoseconds,
            Unit::Events,
            Unit::Bytes,
            Unit::Samples,
            Unit::Unknown,
            Unit::Millionths,
        ][rng.usize(..6)],
    };
    let mut profile = Profile::new(event(rng));
    let frames = [(); 12].map(|()| {
        let function = profile.add_function(Function {
            name: ["f", "g", "[unknown]"][rng.usize(..3)].into(),
            language: LANGUAGES[rng.usize(..4)],
            library: ["", "libc.so.6"][rng.usize(..2)].into(),
            owner: OWNERS[rng.usize(..3)],
            source: [SourceCheck::Unknown, SourceCheck::Newer, SourceCheck::Checksum(0)]
                [rng.usize(..3)],
            ..Function::default()
        });
        profile.add_frame(Frame {
            function,
            line: rng.u32(..3),
            inlined: rng.bool(),
            ..Frame::default()
        })
    });
    let threads = [None, Some(0), Some(u32::MAX)].map(|tid| {
        profile.add_thread(Thread {
            command: "app".into(),
            pid: tid,
            tid,
            domain: tid.map(|_| 0),
            helper: tid.map(|_| profile::Helper::Tick),
        })
    });
    for index in 0..rng.usize(1..4) {
        let mut sample = |rng: &mut Rng| {
            let depth = rng.u32(1..4);
            let start = rng.u32(..depth);
            let stack = (0..depth).map(|_| frames[rng.usize(..6)]);
            Sample {
                stack: profile.tree.extend(NodeId::ROOT, stack),
                estimated: [Estimated::NONE, Estimated::beyond(start)][rng.usize(..2)],
                thread: threads[rng.usize(..3)],
                weight: [0, 1, 1 << 50][rng.usize(..3)],
                count: rng.u64(..3),
                time: [0, 7, rng.u64(..), u64::MAX][rng.usize(..4)],
            }
        };
        let least = usize::from(index == 0);
        let samples = (0..rng.usize(least..30)).map(|_| sample(rng)).collect();
        match index {
            0 => *profile.samples_mut() = samples,
            _ => profile.add_measure(Measure { event: event(rng), samples }),
        }
    }
    profile.runs = (0..rng.usize(..3)).map(|_| random_run(rng)).collect();
    profile.time_resolution = rng.u64(..);
    profile
}

/// All that a profile says, without the numbers of its nodes and threads.
fn contents(profile: &Profile) -> String {
    let mut text = format!("{:?} {}\n", profile.runs, profile.time_resolution);
    for Measure { event, samples } in profile.measures() {
        text += &format!("{event:?}\n");
        for &Sample { stack, estimated, thread, weight, count, time } in samples {
            text += &format!("{estimated:?} {:?} {weight} {count} {time}", profile.thread(thread));
            for frame in profile.tree.ancestry(stack).map(|node| profile.frame_at(node)) {
                let (label, function) =
                    (profile.label(frame.function), profile.function(frame.function));
                text += &format!(" {label} {function:?} {} {}\n", frame.line, frame.inlined);
            }
        }
    }
    text
}

fn unpacked(profile: &Profile) -> Vec<u8> {
    let (mut packed, mut bytes) = (Vec::new(), Vec::new());
    crate::write(profile, &mut packed).unwrap();
    flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut bytes).unwrap();
    bytes
}

fn edited(bytes: &[u8], edit: impl FnOnce(&mut proto::Profile)) -> Vec<u8> {
    let mut tables = proto::Profile::decode(bytes).unwrap();
    edit(&mut tables);
    let mut edited = tables.encode_to_vec();
    proto::samples(bytes).for_each(|sample| sample.unwrap().append_to(&mut edited));
    edited
}

fn read(bytes: &[u8]) -> Result<Profile, String> {
    crate::read(bytes, None, false).map_err(|error| error.to_string())
}

/// A profile with a sample of weight 5 at each of these times.
fn timed(times: impl IntoIterator<Item = u64>) -> Profile {
    let mut profile = Profile::new(Event::new("cpu-clock", true));
    let (frame, thread) =
        (profile.add_marker(profile::Marker::Gap), profile.add_thread(Thread::default()));
    let (stack, estimated) = (profile.tree.child(NodeId::ROOT, frame), Estimated::NONE);
    let sample = |time| Sample { stack, estimated, thread, weight: 5, count: 1, time };
    profile.samples_mut().extend(times.into_iter().map(sample));
    profile
}

#[test]
fn a_profile_comes_back_as_it_was_saved() {
    let random = (0..300).map(|seed| random_profile(&mut Rng::with_seed(seed)));
    for profile in random.chain([timed(1..70_000)]) {
        let bytes = unpacked(&profile);
        assert!(crate::recognise(&bytes));
        assert!(contents(&read(&bytes).unwrap()) == contents(&profile), "{profile:?}");
    }
}

#[test]
fn a_damaged_file_is_refused_or_keeps_the_invariants() {
    let (mut rng, mut refused) = (Rng::with_seed(1), 0);
    for _ in 0..2000 {
        let mut bytes = unpacked(&random_profile(&mut rng));
        let place = rng.usize(..bytes.len());
        bytes[place] = rng.u8(..);
        match read(&bytes) {
            Ok(profile) => assert_eq!(read(&unpacked(&profile)).unwrap().check(), Ok(())),
            Err(_) => refused += 1,
        }
    }
    assert!((200..1800).contains(&refused), "{refused}");
}

#[test]
fn a_timeline_that_contradicts_the_sums_is_refused() {
    let bytes = unpacked(&timed([10, 20, 30]));
    let edits: [fn(&mut proto::Timeline); 6] = [
        |timeline| timeline.weight[1] = 4,
        |timeline| timeline.weight[1] = u64::MAX,
        |timeline| timeline.count[0] = 2,
        |timeline| timeline.row[2] = 1,
        |timeline| timeline.time_step.clear(),
        |timeline| timeline.measure = 1,
    ];
    for edit in edits {
        let error = read(&edited(&bytes, |tables| edit(&mut tables.timeline[0]))).unwrap_err();
        assert!(error.contains("damaged") && error.contains("timeline"), "{error}");
    }
}

#[test]
fn a_later_format_is_named_even_if_its_fields_cannot_be_read() {
    let mut bytes = edited(&unpacked(&timed([1])), |tables| {
        let comment = &mut tables.string_table[tables.comment[0] as usize];
        *comment = b"ocaml-callgraph format 99".into();
    });
    prost::encoding::fixed64::encode(101, &7, &mut bytes);
    assert!(read(&bytes).unwrap_err().contains("format 99; a later"));
}

#[test]
fn the_start_is_the_earliest_and_the_duration_a_whole_sum() {
    let fields = |profile: &Profile| {
        let tables = proto::Profile::decode(&unpacked(profile)[..]).unwrap();
        (tables.time_nanos, tables.duration_nanos)
    };
    let recorded = |start: u32, elapsed: u32| {
        let (start, elapsed) = (SystemTime::UNIX_EPOCH + start * SECOND, elapsed * SECOND);
        let mut profile = timed([900, 901]);
        profile.runs.push(Run { start: Some(start), elapsed: Some(elapsed), ..Run::default() });
        profile
    };
    assert_eq!(fields(&timed([500, 520])), (0, 20));
    let mut profile = recorded(70, 2);
    profile.merge(&recorded(50, 3));
    assert_eq!(fields(&profile), (50_000_000_000, 5_000_000_000));
    profile.merge(&timed([500, 520]));
    assert_eq!(fields(&profile), (0, 5_000_000_020));
    profile.merge(&timed([0]));
    assert_eq!(fields(&profile), (0, 0));
}
