//! Choosing and ordering a report's rows.

use profile::{Cost, Language, Profile};

use super::request::{Grouping, Order, Request};
use super::row::Row;
use super::{calls, rows};

const OWN_ROWS: usize = 10;

/// A report, ready to write in any form.
pub struct Report<'a> {
    pub(super) profile: &'a Profile,
    pub(super) by: Grouping,
    pub(super) rows: Vec<Row<'a>>,
    /// How many rows the limit left out.
    pub(super) omitted: usize,
    /// The user's costliest functions, if the rows are all functions. All other code's cost is charged
    /// to their `exclusive`.
    pub(super) own: Vec<Row<'a>>,
}

impl<'a> Report<'a> {
    /// Works out the rows.
    pub fn new(profile: &'a Profile, request: &Request) -> Report<'a> {
        let mut rows = rows::all(profile, request.by);
        rows.retain(|row| row.cost.inclusive > 0);
        let is_default = request.by == Grouping::Function
            && request.functions.is_none()
            && !profile.event().is_snapshot();
        let own = if is_default { own_rows(profile, &rows, request.limit) } else { Vec::new() };
        if let Some(functions) = &request.functions {
            rows.retain(|row| {
                row.place.is_some_and(|(id, ..)| functions.binary_search(&id).is_ok())
            });
        }
        let key = |row: &Row<'_>| match request.order {
            Order::Exclusive => (row.cost.exclusive, row.cost.inclusive),
            Order::Inclusive => (row.cost.inclusive, row.cost.exclusive),
            Order::Gc => (row.caused.gc, row.cost.exclusive),
            Order::Runtime => (row.caused.runtime, row.cost.exclusive),
            Order::Name => (0, 0),
        };
        let line =
            |row: &Row<'_>| row.place.map(|(_, function, line)| (line, function.name.clone()));
        rows.sort_by(|a, b| {
            key(b)
                .cmp(&key(a))
                .then_with(|| a.name.cmp(&b.name))
                .then_with(|| line(a).cmp(&line(b)))
        });
        let omitted = rows.len().saturating_sub(request.limit.unwrap_or(usize::MAX));
        rows.truncate(rows.len() - omitted);
        if request.functions.is_some() && request.by == Grouping::Function {
            calls::add_to(&mut rows, profile);
        }
        Report { profile, by: request.by, rows, omitted, own }
    }
}

fn own_rows<'a>(profile: &Profile, rows: &[Row<'a>], limit: Option<usize>) -> Vec<Row<'a>> {
    let weights = profile.weights_of_nearest(&profile.own_functions());
    let charged = |row: &Row<'a>| {
        let exclusive = Some(weights[row.place?.0.index()]).filter(|&weight| weight > 0)?;
        let cost = Cost { exclusive, ..row.cost };
        Some(Row { name: row.name.clone(), cost, calls: None, ..*row })
    };
    let mut own: Vec<Row<'a>> = rows.iter().filter_map(charged).collect();
    // With no other code in the profile, they would repeat the main table.
    if rows
        .iter()
        .filter_map(|row| row.place)
        .all(|(_, it, _)| it.is_own() || it.language == Language::Marker)
    {
        own.clear();
    }
    own.sort_by(|a, b| b.cost.exclusive.cmp(&a.cost.exclusive).then_with(|| a.name.cmp(&b.name)));
    own.truncate(OWN_ROWS.min(limit.unwrap_or(OWN_ROWS)));
    own
}
