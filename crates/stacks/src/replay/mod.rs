//! The processes, their mappings and their binaries, as they were at each sample.

pub(crate) mod address_space;
pub(crate) mod batch;
pub(crate) mod container;
pub(crate) mod faults;
pub(crate) mod job;
pub(crate) mod locate;
pub(crate) mod modules;
pub(crate) mod processes;
pub(crate) mod state;
mod vdso;
