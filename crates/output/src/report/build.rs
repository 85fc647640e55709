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
        let is_default = request.by == Grouping::Function
            && request.functions.is_none()
            && !profile.event().is_snapshot();
        let own = if is_default { own_rows(profile, &rows, request) } else { Vec::new() };
        rows.retain(|row| row.cost.inclusive > 0 || allocated(row) > 0);
        if let Some(functions) = &request.functions {
            rows.retain(|row| {
                row.place.is_some_and(|(id, ..)| functions.binary_search(&id).is_ok())
            });
        }
        let key = |row: &Row<'_>| key(row, request.order);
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

fn allocated(row: &Row<'_>) -> u64 {
    row.fates.map_or(0, |fates| fates.allocated)
}

fn key(row: &Row<'_>, order: Order) -> (u64, u64, u64) {
    let Cost { exclusive, inclusive, .. } = row.cost;
    match order {
        Order::Exclusive => (exclusive, allocated(row), inclusive),
        Order::Inclusive => (inclusive, exclusive, allocated(row)),
        Order::Gc => (row.caused.gc, exclusive, 0),
        Order::Runtime => (row.caused.runtime, exclusive, 0),
        Order::Promoted => (row.fates.map_or(0, |fates| fates.promoted), allocated(row), 0),
        Order::Name => (0, 0, 0),
    }
}

fn own_rows<'a>(profile: &Profile, rows: &[Row<'a>], request: &Request) -> Vec<Row<'a>> {
    let weights = profile.own_weights();
    let fates = profile.has_fates().then(|| profile.fates_of_own());
    let charged = |row: &Row<'a>| {
        let index = row.place?.0.index();
        let cost = Cost { exclusive: weights[index], ..row.cost };
        let fates = fates.as_ref().map(|fates| fates[index]);
        let row = Row { name: row.name.clone(), cost, fates, calls: None, ..*row };
        (cost.exclusive > 0 || allocated(&row) > 0).then_some(row)
    };
    let mut own: Vec<Row<'a>> = rows.iter().filter_map(charged).collect();
    // With no other code in the profile, they would repeat the main table.
    let has_cost = |row: &&Row<'_>| match row.fates {
        Some(fates) => fates.allocated > 0,
        None => row.cost.inclusive > 0,
    };
    let mut places = rows.iter().filter(has_cost).filter_map(|row| row.place);
    if places.all(|(_, it, _)| it.is_own() || it.language == Language::Marker) {
        own.clear();
    }
    let order = if request.order == Order::Promoted { Order::Promoted } else { Order::Exclusive };
    let key = |row: &Row<'_>| (key(row, order).0, allocated(row));
    own.sort_by(|a, b| key(b).cmp(&key(a)).then_with(|| a.name.cmp(&b.name)));
    own.truncate(OWN_ROWS.min(request.limit.unwrap_or(OWN_ROWS)));
    own
}
