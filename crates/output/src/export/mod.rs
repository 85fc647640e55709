//! Profiles for other tools.

pub mod callgrind;
pub mod dot;
pub mod firefox;
pub mod folded;
mod marks;
pub mod perf_script;
pub mod speedscope;

pub use marks::time_warning;
