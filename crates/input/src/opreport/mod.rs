//! The output of oprofile's `opreport -l`, `-d` and `-c`, as text or XML.

mod builder;
mod columns;
mod text;
mod xml;

pub(crate) use text::{read as read_text, recognise};
pub(crate) use xml::read as read_xml;
