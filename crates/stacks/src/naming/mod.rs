//! From places in code to named frames.

pub(crate) mod kernel;
pub(crate) mod sites;
pub(crate) mod symbolize;
