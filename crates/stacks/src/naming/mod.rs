//! From places in code to named frames, and for sources that have only names, from those to places.

pub(crate) mod allocation;
pub(crate) mod chains;
mod final_frames;
pub(crate) mod kernel;
pub(crate) mod named;
mod placement;
mod printed;
pub(crate) mod programs;
pub(crate) mod sites;
pub(crate) mod symbolize;
pub(crate) mod symbols;
pub(crate) mod threads;
mod waits;
