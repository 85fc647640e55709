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

use crate::text::{amount, count, origin, percent, printable, share};

/// Writes the profile's flamegraph as SVG.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let boxes = Boxes::new(profile);
    let total = profile.total_weight();
    let looks = boxes.all.iter().map(|shown| look(profile, shown, total)).collect();
    let picture =
        Picture { title: title(profile), subtitle: subtitle(profile), boxes: &boxes.all, looks };
    picture.write(out)
}

fn title(profile: &Profile) -> String {
    let measured = amount(profile.total_weight(), profile.event.unit);
    match profile.event.name.as_str() {
        "" => measured,
        event => format!("{}: {measured}", printable(event)),
    }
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
        Step::Command(thread) => (profile.thread(thread).command.clone(), Hue::Frame),
        Step::Call(id) | Step::Inlined(id) => {
            details.push(format!("self {:.2}%", percent(shown.own_weight, total)));
            details.extend(Some(origin(profile.function(id))).filter(|origin| !origin.is_empty()));
            (profile.label(id), Hue::of(profile.function(id)))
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
