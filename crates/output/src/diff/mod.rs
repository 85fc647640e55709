//! A comparison of two builds as a table or as JSON.

mod json;
mod summary;
mod table;
mod wording;

pub use json::write_json;
pub use summary::{Diff, Gate, Order};
pub use table::{write_markdown, write_text};
pub(crate) use wording::{Scale, headline, sentences, verdict};
