//! Page faults: which are first touches, and what the memory is for.

mod owners;
mod pages;

pub(crate) use owners::Owners;
pub(crate) use pages::Backing;
pub(crate) use pages::{Pages, Touch};
