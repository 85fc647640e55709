//! What no choice of the user's changes: a snapshot's summary, and a comparison.

use profile::compare::Change;
use profile::{Held, Profile, Unit};
use serde::Serialize;

use crate::diff::{Diff, Scale, sentences, verdict};
use crate::flamegraph::{PlainBox, difference_boxes};
use crate::text::{amount, count, origin, percent, printable};

#[derive(Serialize)]
pub(super) struct Table {
    title: &'static str,
    headings: &'static [&'static str],
    rows: Vec<Vec<Cell>>,
}

/// A text, and the number that it shows, if any.
type Cell = (String, Option<f64>);

fn text(text: &str) -> Cell {
    (printable(text).into(), None)
}

fn bytes(bytes: u64) -> Cell {
    (amount(bytes, Unit::Bytes), Some(bytes as f64))
}

fn share(part: u64, total: u64) -> Cell {
    (format!("{:.2}%", percent(part, total)), Some(part as f64))
}

pub(super) fn of_snapshot(profile: &Profile) -> Vec<Table> {
    let (parts, roots) = (profile.resident_parts(), profile.held_by_roots());
    let resident = parts.iter().map(|(_, bytes)| bytes).sum();
    let part = |(name, size): (&str, u64)| vec![share(size, resident), bytes(size), text(name)];
    let heap = roots.iter().map(|(_, held)| held.bytes).sum();
    let root = |(id, held): (_, Held)| {
        let sizes = [held.bytes, held.retained, held.bigarrays].map(bytes);
        let blocks = (count(held.blocks), Some(held.blocks as f64));
        let names = [profile.label(id), origin(profile.function(id))].map(|it| text(&it));
        [share(held.bytes, heap)].into_iter().chain(sizes).chain([blocks]).chain(names).collect()
    };
    let mut tables = vec![
        Table {
            title: "Resident memory",
            headings: &["share", "amount", "part"],
            rows: parts.into_iter().map(part).collect(),
        },
        Table {
            title: "Holders",
            headings: &["share", "holds", "alone", "Bigarrays", "blocks", "root", "source"],
            rows: roots.into_iter().map(root).collect(),
        },
    ];
    tables.retain(|table| !table.rows.is_empty());
    tables
}

#[derive(Serialize)]
pub(super) struct Comparison {
    sentences: Vec<String>,
    caveats: Vec<String>,
    functions: Table,
    categories: Table,
    boxes: Vec<PlainBox>,
}

impl Comparison {
    pub(super) fn new(diff: &Diff<'_>) -> Comparison {
        let (comparison, scale) = (diff.comparison, Scale::of(diff.comparison));
        let cells = |change: Change| {
            let cost = |cost| (scale.cost(cost), Some(cost));
            let delta = (scale.delta(change), Some(change.delta()));
            vec![
                cost(change.before),
                cost(change.after),
                delta,
                cost(change.margin),
                text(verdict(change)),
            ]
        };
        let functions = comparison.compared.iter().map(|it| {
            let place = origin(comparison.functions.function(it.id));
            let names = [comparison.functions.label(it.id), place].map(|name| text(&name));
            [&cells(it.exclusive)[..], &cells(it.inclusive)[2..], &names].concat()
        });
        let category = |&(category, change): &(profile::Category, _)| {
            [cells(change), vec![text(category.name())]].concat()
        };
        Comparison {
            sentences: sentences(diff).iter().map(|it| printable(it).into()).collect(),
            caveats: diff.caveats.clone(),
            functions: Table {
                title: "Functions",
                headings: &[
                    "old exclusive",
                    "new exclusive",
                    "change",
                    "±",
                    "verdict",
                    "inclusive change",
                    "inclusive ±",
                    "inclusive verdict",
                    "function",
                    "source",
                ],
                rows: functions.collect(),
            },
            categories: Table {
                title: "Categories",
                headings: &["old", "new", "change", "±", "verdict", "category"],
                rows: comparison.categories.iter().map(category).collect(),
            },
            boxes: difference_boxes(comparison),
        }
    }
}
