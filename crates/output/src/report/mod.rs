//! The table of functions and their costs.

mod json;
mod table;

pub use json::write_json;
use profile::{Cost, Function, Profile};
pub use table::write_text;

struct Row<'a> {
    name: String,
    function: &'a Function,
    cost: Cost,
}

/// The costliest first.
fn rows(profile: &Profile) -> Vec<Row<'_>> {
    let costs = profile.function_ids().zip(profile.function_costs());
    let mut rows: Vec<Row<'_>> = costs
        .filter(|(_, cost)| cost.inclusive > 0)
        .map(|(id, cost)| Row { name: profile.label(id), function: profile.function(id), cost })
        .collect();
    let key = |row: &Row<'_>| std::cmp::Reverse((row.cost.exclusive, row.cost.inclusive));
    rows.sort_by(|a, b| key(a).cmp(&key(b)).then_with(|| a.name.cmp(&b.name)));
    rows
}
