//! The flamegraph's boxes, against sums that the tests make from folded stacks.

use std::collections::BTreeMap;

use quick_xml::events::Event;

use crate::support::{Tool, scratch};

#[derive(Default)]
pub(crate) struct Drawn {
    pub(crate) title: String,
    pub(crate) fill: [u32; 3],
    /// The label that a viewer without scripts shows.
    text: String,
    is_italic: bool,
    start: u64,
    width: u64,
    y: u64,
}

pub(crate) fn boxes(svg: &str) -> Vec<Drawn> {
    let (mut reader, mut boxes) = (quick_xml::Reader::from_str(svg), Vec::<Drawn>::new());
    loop {
        let tag = match reader.read_event().unwrap() {
            Event::Start(tag) | Event::Empty(tag) => tag,
            Event::Eof => return boxes,
            _ => continue,
        };
        let value = |name: &str| {
            let attribute = tag.try_get_attribute(name).unwrap();
            attribute.map_or(String::new(), |found| String::from_utf8_lossy(&found.value).into())
        };
        let mut content = || {
            let raw = reader.read_text(tag.name()).unwrap();
            quick_xml::escape::unescape(&raw.decode().unwrap()).unwrap().into_owned()
        };
        match (tag.name().as_ref(), boxes.last_mut()) {
            (b"g", _) => {
                boxes.push(Drawn { is_italic: value("font-style") == "italic", ..Drawn::default() })
            }
            (b"title", Some(last)) => last.title = content(),
            (b"text", Some(last)) => last.text = content(),
            (b"rect", Some(last)) => {
                [last.start, last.width, last.y] =
                    ["fg:x", "fg:w", "y"].map(|name| value(name).parse().unwrap());
                let fill = value("fill");
                let mut parts = fill.split(['(', ',', ')']).filter_map(|part| part.parse().ok());
                last.fill = [(); 3].map(|()| parts.next().unwrap());
            }
            _ => {}
        }
    }
}

/// Draws folded stacks. Gives the SVG, and each box under the path that its place in the picture
/// implies. The root's path is empty.
fn draw(stacks: &str, flags: &str) -> (String, BTreeMap<String, Drawn>) {
    let svg = Tool::at(scratch().path()).piping(stacks).run(flags).text();
    let mut boxes = boxes(&svg);
    let root_y = boxes.iter().find(|drawn| drawn.title.starts_with("all (")).unwrap().y;
    boxes.sort_by_key(|drawn| (drawn.start, drawn.y.abs_diff(root_y)));
    let (mut open, mut by_path) = (Vec::<(String, u64)>::new(), BTreeMap::new());
    for drawn in boxes {
        let (row, end) = (drawn.y.abs_diff(root_y) as usize / 16, drawn.start + drawn.width);
        open.truncate(row);
        assert!(open.len() == row && open.last().is_none_or(|parent| end <= parent.1));
        open.push((drawn.title.rsplit_once(" (").unwrap().0.trim_end_matches('~').into(), end));
        let path: Vec<&str> = open[1..].iter().map(|(name, _)| name.as_str()).collect();
        assert!(by_path.insert(path.join(";"), drawn).is_none(), "{path:?} is drawn twice");
    }
    (svg, by_path)
}

#[test]
fn the_widest_paths_are_drawn_with_their_whole_weights_and_no_time_is_lost() {
    let mut random = fastrand::Rng::with_seed(9);
    for (count, names, flags) in
        [(40, 3, ""), (6000, 9, ""), (6000, 9, "--inverted"), (9000, 50_000, "--inverted")]
    {
        let (mut text, mut sums) = (String::new(), BTreeMap::<String, u64>::new());
        for _ in 0..count {
            let mut path: Vec<String> =
                (0..random.usize(1..8)).map(|_| format!("f{}", random.usize(..names))).collect();
            let weight = random.u64(1..50);
            text += &format!("app;{} {weight}\n", path.join(";"));
            if flags == "--inverted" {
                path.reverse();
            }
            for length in 0..=path.len() {
                *sums.entry(path[..length].join(";")).or_default() += weight;
            }
        }
        let (svg, mut drawn) = draw(&text, flags);
        assert_eq!(svg.contains("thin boxes left out"), sums.len() > 7000);
        assert!((sums.len().min(6999)..=7000).contains(&drawn.len()));
        drawn.remove("[frames left out]");
        for (path, drawn) in &drawn {
            assert_eq!(sums.remove(path), Some(drawn.width), "{path}");
        }
        let thinnest = drawn.values().map(|drawn| drawn.width).min().unwrap();
        assert!(sums.values().all(|&left_out| left_out <= thinnest));
    }
}

#[test]
fn each_box_of_a_function_has_its_own_figures_and_marks() {
    let stacks = "app;a;f 10\napp;b;f_[e];g 15\napp;b;f 15\napp;c;f_[e];g 20\napp;d;f_[i] 40\n";
    let (_, drawn) = draw(stacks, "");
    let boxes = ["a;f", "b;f", "c;f", "d;f"].map(|path| &drawn[path]);
    assert_eq!(
        boxes.map(|drawn| drawn.title.as_str()),
        [
            "f (10.00%, 10, self 10.00%)",
            "f~ (30.00%, 30, self 15.00%, 50.0% of it estimated)",
            "f~ (20.00%, 20, self 0.00%, 100.0% of it estimated)",
            "f (40.00%, 40, self 40.00%, inlined)",
        ]
    );
    assert_eq!(boxes.map(|drawn| drawn.text.as_str()), ["f", "f~", "f~", "f"]);
    assert_eq!(boxes.map(|drawn| drawn.is_italic), [false, false, false, true]);
    let [observed, half, whole, _] = boxes.map(|drawn| drawn.fill.iter().sum::<u32>());
    assert!(observed + 60 < half && half < whole, "estimates are paler");
    let (_, inverted) = draw(&stacks.replace("_[i]", ""), "--inverted");
    assert!(inverted["g;f"].title.ends_with("self 0.00%, 100.0% of it estimated)"));
    assert!(inverted["g;f;b"].title.starts_with("b (15.00%"));
}

#[test]
fn a_deep_stack_keeps_both_its_ends_and_their_estimates() {
    let frame = |at: usize| format!("f{at}{}", if (10..90).contains(&at) { "_[e]" } else { "" });
    let frames: Vec<String> = (0..100).map(frame).collect();
    let (svg, drawn) = draw(&format!("app;{} 1\n", frames.join(";")), "");
    let label = |at: usize| frames[at].replace("_[e]", "~");
    let expected =
        (0..29).map(label).chain(["[frames left out]".into()]).chain((86..100).map(label));
    let labels: Vec<&str> = drawn.values().skip(1).map(|drawn| drawn.text.as_str()).collect();
    assert_eq!(labels, expected.collect::<Vec<String>>());
    assert!(svg.contains("deep stacks cut"));
}

#[test]
fn names_that_mean_something_in_folded_text_keep_their_boxes() {
    let names = ["# a", "a", "a\u{200b}", "b 12", "-", "c_[j]x", "\"d\"", "e\\title=x", "#"];
    let stacks: String = names.iter().map(|name| format!("app;{name};leaf 1\n")).collect();
    let (_, drawn) = draw(&stacks, "");
    assert_eq!(drawn.len(), 1 + 2 * names.len());
    for name in names {
        assert_eq!(drawn[&format!("{name};leaf")].width, 1);
    }
}

#[test]
fn samples_in_the_runtimes_first_frames_are_not_lost() {
    let (_, drawn) =
        draw("app;caml_start_program 3\napp;caml_start_program;caml_program;M.f 7\n", "");
    assert_eq!(["", "M.f", "[frames left out]"].map(|path| drawn[path].width), [10, 7, 3]);
}

#[test]
fn stubs_and_slivers_do_not_shape_the_picture() {
    let tower: String = (0..30).map(|row| format!(";t{row}")).collect();
    let stacks = format!("app;M.f;caml_apply2;M.g 600\napp;M.f;M.g 399\napp{tower} 1\n");
    let (svg, drawn) = draw(&stacks, "--title <mine>");
    assert_eq!((drawn["M.f;M.g"].width, drawn.len()), (999, 1 + 2 + 12));
    assert!(svg.contains(">&lt;mine&gt;</text>") && drawn["t0"].text.is_empty());
}

#[test]
fn a_function_has_one_colour_either_way_up_and_a_nameless_one_its_category() {
    let stacks = "app;M.f;caml_major_collection_slice;[app+0x10] 5\n";
    let (name, (_, upright), (_, inverted)) =
        ("[major GC app+0x10]", draw(stacks, ""), draw(stacks, "--inverted"));
    assert_eq!(
        upright[&format!("M.f;caml_major_collection_slice;{name}")].fill,
        inverted[name].fill
    );
    assert!(Tool::at(scratch().path()).piping(stacks).run("report").text().contains(name));
}
