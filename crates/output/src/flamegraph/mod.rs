//! The flamegraph. We choose the boxes and their looks; inferno lays them out and adds the script
//! that zooms and searches.

mod boxes;
mod difference;
mod page;
mod palette;
mod svg;
mod weighed;

use std::io::{self, Write};

use boxes::{Boxes, Form};
pub use difference::write_difference;
use palette::{Fill, Hue};
use profile::{Profile, Step};
use svg::{Look, Picture};

use crate::text::{amount, count, evidence, measured, origin, percent, printable, share};

/// Writes the profile's flamegraph as SVG. An inverted one hangs each function's callers below it.
pub fn write(profile: &Profile, is_inverted: bool, out: &mut dyn Write) -> io::Result<()> {
    let form = if is_inverted { Form::Inverted } else { Form::Plain };
    let (boxes, subtitle) = rayon::join(|| Boxes::new(profile, form), || subtitle(profile));
    let total = profile.total_weight();

    let subtitle = [subtitle.as_str()]
        .into_iter()
        .chain(boxes.notes.iter().copied())
        .collect::<Vec<&str>>()
        .join("; ");
    Picture { title: title(profile, is_inverted), subtitle, is_inverted, boxes: &boxes.all }
        .write(|index| look(profile, &boxes.all[index], total), out)
}

fn title(profile: &Profile, is_inverted: bool) -> String {
    let only = profile.only_command().filter(|command| !command.is_empty());
    let command = only.map_or(String::new(), |command| format!("{}, ", printable(command)));
    format!(
        "{command}{}{}",
        measured(profile),
        if is_inverted { ", inverted: callers below" } else { "" }
    )
}

fn subtitle(profile: &Profile) -> String {
    let growth =
        if profile.event().is_growth() { "growth, not what is resident now; " } else { "" };
    format!(
        "{growth}{} samples; callers {}",
        count(profile.sample_count()),
        evidence(profile.shares())
    )
}

fn look(profile: &Profile, shown: &boxes::Box, total: u64) -> Look {
    let subject = Subject::of(profile, shown);
    let mut costs = vec![
        format!("{:.2}%", percent(shown.weight, total)),
        amount(shown.weight, profile.event().unit),
    ];
    costs.extend(
        (subject.hue != Hue::Frame)
            .then(|| format!("self {:.2}%", percent(shown.own_weight, total))),
    );
    let fill = Fill::new(subject.hue, &subject.name);
    subject.look(fill, costs)
}

/// What a box stands for, whatever it costs.
struct Subject<'a> {
    shown: &'a boxes::Box,
    name: String,
    origin: String,
    hue: Hue,
}

impl<'a> Subject<'a> {
    fn of(profile: &Profile, shown: &'a boxes::Box) -> Subject<'a> {
        let frame = |name: &str| Subject {
            shown,
            name: name.into(),
            origin: String::new(),
            hue: Hue::Frame,
        };
        match shown.step {
            Step::All => frame("all"),
            Step::Omitted => frame("[frames left out]"),
            Step::Command(thread) => frame(&profile.thread(thread).command),
            Step::Call(id) | Step::Inlined(id) => {
                let function = profile.function(id);
                Subject {
                    shown,
                    name: profile.label(id),
                    origin: origin(function),
                    hue: Hue::of(function, shown.work.category()),
                }
            }
        }
    }

    fn look(self, fill: Fill, mut details: Vec<String>) -> Look {
        let Subject { shown, name, origin, hue } = self;
        details.extend(Some(origin).filter(|origin| !origin.is_empty()));
        let is_inlined = matches!(shown.step, Step::Inlined(_));
        details.extend(is_inlined.then(|| "inlined".into()));
        let estimated = if matches!(hue, Hue::Frame | Hue::Unknown) { 0 } else { shown.estimated };
        details.extend(
            (estimated > 0).then(|| format!("{} of it estimated", share(estimated, shown.weight))),
        );
        let fill = fill.striped(percent(estimated, shown.weight));
        Look { name, details: details.join(", "), fill, is_inlined }
    }
}
