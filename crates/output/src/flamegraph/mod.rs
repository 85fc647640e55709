//! The flamegraph. We choose the boxes and their looks; inferno lays them out and adds the script
//! that zooms and searches.

mod boxes;
mod palette;
mod svg;

use std::io::{self, Write};

use boxes::Boxes;
use palette::{Fill, Hue};
use profile::{Profile, Step};
use svg::{Look, Picture};

use crate::text::{amount, count, measured, origin, percent, printable, share};

/// Writes the profile's flamegraph as SVG. An inverted one hangs each function's callers below it.
pub fn write(profile: &Profile, is_inverted: bool, out: &mut dyn Write) -> io::Result<()> {
    let boxes = Boxes::new(profile, is_inverted);
    let total = profile.total_weight();
    let looks = boxes.all.iter().map(|shown| look(profile, shown, total)).collect();
    let subtitle = [subtitle(profile).as_str()]
        .into_iter()
        .chain(boxes.notes)
        .collect::<Vec<&str>>()
        .join("; ");
    Picture { title: title(profile, is_inverted), subtitle, is_inverted, boxes: &boxes.all, looks }
        .write(out)
}

fn title(profile: &Profile, is_inverted: bool) -> String {
    let mut commands = profile.samples.iter().map(|sample| &profile.thread(sample.thread).command);
    let only =
        commands.next().filter(|&first| !first.is_empty() && commands.all(|other| other == first));
    let command = only.map_or(String::new(), |command| format!("{}, ", printable(command)));
    format!(
        "{command}{}{}",
        measured(profile),
        if is_inverted { ", inverted: callers below" } else { "" }
    )
}

fn subtitle(profile: &Profile) -> String {
    let (shares, total) = (profile.shares(), profile.total_weight());
    let [observed, estimated, unknown] =
        [shares.observed, shares.estimated, shares.unknown].map(|s| share(s, total));
    format!(
        "{} samples; callers {observed} observed, {estimated} estimated, {unknown} unknown",
        count(profile.sample_count())
    )
}

fn look(profile: &Profile, shown: &boxes::Box, total: u64) -> Look {
    let mut details = vec![
        format!("{:.2}%", percent(shown.weight, total)),
        amount(shown.weight, profile.event.unit),
    ];
    let (name, hue) = match shown.step {
        Step::All => ("all".into(), Hue::Frame),
        Step::Omitted => ("[frames left out]".into(), Hue::Frame),
        Step::Command(thread) => (profile.thread(thread).command.clone(), Hue::Frame),
        Step::Call(id) | Step::Inlined(id) => {
            details.push(format!("self {:.2}%", percent(shown.own_weight, total)));
            details.extend(Some(origin(profile.function(id))).filter(|origin| !origin.is_empty()));
            (profile.label(id), Hue::of(profile.function(id), shown.work.category()))
        }
    };
    let is_inlined = matches!(shown.step, Step::Inlined(_));
    details.extend(is_inlined.then(|| "inlined".into()));
    let is_code = !matches!(hue, Hue::Frame | Hue::Unknown);
    let estimated = if is_code { shown.estimated } else { 0 };
    details.extend(
        (estimated > 0).then(|| format!("{} of it estimated", share(estimated, shown.weight))),
    );
    Look {
        fill: Fill::new(hue, &name).striped(percent(estimated, shown.weight)),
        name,
        details: details.join(", "),
        is_inlined,
    }
}
