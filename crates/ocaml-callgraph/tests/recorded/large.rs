//! Inputs that span many blocks.

use std::collections::HashMap;

use crate::support::{Tool, scratch};

#[test]
fn a_mapped_file_and_a_pipe_give_every_sample_on_any_threads() {
    let sample = |index: usize| {
        let frames = (0..index % 9 + 1).map(|depth| {
            format!("\t{:x} f{}+0x1 (/srv/demo/absent)\r\n", 0x1000 + depth, (index + depth) % 700)
        });
        format!("app 7 {}.000001: 3 cpu-clock:\r\n{}\r\n", index + 1, frames.collect::<String>())
    };
    let text: String = (0..50_000).map(sample).collect();
    assert!(text.len() > 9 << 20);
    let directory = scratch();
    std::fs::write(directory.path().join("large.txt"), text.trim_end()).unwrap();
    let piped = Tool::at(directory.path()).piping(text).folded("--exact-only --jobs 1");
    assert_eq!(piped.total(), 3 * 50_000);
    assert_eq!(
        piped.stacks,
        Tool::at(directory.path()).folded("--exact-only --jobs 5 large.txt").stacks
    );
}

#[test]
fn merging_many_saved_profiles_adds_them_up() {
    let directory = scratch();
    Tool::at(directory.path())
        .piping("app;main;f 2\napp;main;g 5\n")
        .run("export --format pprof -o one.pb.gz")
        .text();
    let report = Tool::at(directory.path()).report(&"one.pb.gz ".repeat(101));
    assert_eq!([&report.function("f")["exclusive"], &report.0["total"]], [202, 707]);
}

#[test]
fn thousands_of_boxes_each_stand_once_on_their_caller() {
    let stacks = (0..1500).map(|index| {
        format!("app;outer{};middle{index};inner{index} {}\n", index / 700, index + 1)
    });
    let text = stacks.collect::<String>() + "app;outer0;middle0;inner0;deepest 4\n";
    let directory = scratch();
    let svg = Tool::at(directory.path()).piping(text).run("").text();
    let place = |drawn: &str| {
        let number = |name: &str| -> u64 {
            drawn
                .split(&format!(" {name}=\""))
                .nth(1)
                .unwrap()
                .split('"')
                .next()
                .unwrap()
                .parse()
                .unwrap()
        };
        (drawn.split(' ').next().unwrap().to_owned(), (number("fg:x"), number("fg:w"), number("y")))
    };
    let drawn: Vec<_> = svg.split("<g><title>").skip(1).map(place).collect();
    let boxes: HashMap<_, _> = drawn.iter().cloned().collect();
    assert_eq!([drawn.len(), boxes.len()], [1 + 3 + 2 * 1500 + 1; 2]);
    let mut row = Vec::new();
    for index in 0..1500 {
        let [outer, middle, inner] =
            [format!("outer{}", index / 700), format!("middle{index}"), format!("inner{index}")]
                .map(|name| boxes[&name]);
        assert_eq!(inner, (middle.0, if index == 0 { 5 } else { index + 1 }, middle.2 - 16));
        assert!(
            outer.0 <= middle.0
                && middle.0 + middle.1 <= outer.0 + outer.1
                && middle.2 == outer.2 - 16
        );
        row.push(middle);
    }
    row.sort();
    assert!(row.windows(2).all(|pair| pair[0].0 + pair[0].1 == pair[1].0));
}
