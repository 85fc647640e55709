//! Choosing and ordering a report's rows.

use profile::Profile;

use super::request::{Grouping, Order, Request};
use super::row::Row;
use super::{calls, rows};

/// A report, ready to write in any form.
pub struct Report<'a> {
    pub(super) profile: &'a Profile,
    pub(super) by: Grouping,
    pub(super) rows: Vec<Row<'a>>,
    /// How many rows the limit left out.
    pub(super) omitted: usize,
}

impl<'a> Report<'a> {
    /// Works out the rows.
    pub fn new(profile: &'a Profile, request: &Request) -> Report<'a> {
        let mut rows = rows::all(profile, request.by);
        rows.retain(|row| row.cost.inclusive > 0);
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
        Report { profile, by: request.by, rows, omitted }
    }
}
