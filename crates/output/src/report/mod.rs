//! Tables of costs.

mod build;
mod calls;
mod csv;
mod domains;
pub(crate) mod fates;
mod heap;
pub(crate) mod json;
mod kinds;
mod request;
mod row;
mod rows;
mod run;
mod style;
mod table;
mod text;
mod tree;

pub use build::Report;
pub(crate) use calls::is_stub;
pub use csv::write_csv;
pub use json::write_json;
pub use request::{Grouping, Order, Request};
pub(crate) use rows::whose;
pub(crate) use run::facts;
pub use style::Style;
pub(crate) use table::table_lines;
pub use text::{write_heap_summary, write_text};
pub use tree::write_tree;
