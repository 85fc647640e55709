//! Tables of costs.

mod build;
mod calls;
mod csv;
pub(crate) mod json;
mod request;
mod row;
mod rows;
mod run;
mod style;
mod table;
mod tree;

pub use build::Report;
pub use csv::write_csv;
pub use json::write_json;
pub use request::{Grouping, Order, Request};
pub use style::Style;
pub use table::write_text;
pub use tree::write_tree;
