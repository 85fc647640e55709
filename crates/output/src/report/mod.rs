//! Tables of costs.

mod calls;
mod csv;
pub(crate) mod json;
mod rows;
mod table;

pub use csv::write_csv;
pub use json::write_json;
use profile::{Caused, Cost, Function, FunctionId, Profile};
pub use table::{Style, write_text};

/// What a row stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Grouping {
    /// A function.
    #[default]
    Function,
    /// An OCaml module, or a library.
    Module,
    /// A line of a function.
    Line,
    /// A kind of work.
    Category,
    /// A process.
    Process,
    /// A thread.
    Thread,
}

/// The column that orders the rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// Own time.
    #[default]
    Exclusive,
    /// Time with callees.
    Inclusive,
    /// The collector's time that it caused.
    Gc,
    /// The other time outside OCaml code that it caused.
    Runtime,
    /// The name.
    Name,
}

/// Which rows a report has.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// What they stand for.
    pub by: Grouping,
    /// Their order.
    pub order: Order,
    /// The most rows.
    pub limit: Option<usize>,
    /// Only these functions' rows; and by function, their callers and callees too.
    pub functions: Option<Vec<FunctionId>>,
}

/// A report, ready to write in any form.
pub struct Report<'a> {
    profile: &'a Profile,
    by: Grouping,
    rows: Vec<Row<'a>>,
    /// How many the limit left out.
    omitted: usize,
}

struct Row<'a> {
    name: String,
    /// The function, and the line that the row is about.
    place: Option<(FunctionId, &'a Function, u32)>,
    cost: Cost,
    caused: Caused,
    calls: Option<calls::Calls>,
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

impl Grouping {
    fn name(self) -> &'static str {
        match self {
            Grouping::Function => "function",
            Grouping::Module => "module",
            Grouping::Line => "line",
            Grouping::Category => "category",
            Grouping::Process => "process",
            Grouping::Thread => "thread",
        }
    }

    /// Whether a row is a part of stacks, and not a set of samples.
    fn has_callees(self) -> bool {
        matches!(self, Grouping::Function | Grouping::Module | Grouping::Line)
    }
}
