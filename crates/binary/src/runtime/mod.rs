//! All that we know of OCaml's runtime. What differs between releases is in `versions` and `heap/layouts`.

pub(crate) mod allocator;
pub(crate) mod domain_state;
pub(crate) mod fibers;
pub(crate) mod find;
pub mod heap;
pub(crate) mod landmarks;
pub mod lwt;
pub mod names;
pub(crate) mod release;
pub(crate) mod threads;
pub(crate) mod units;
pub(crate) mod values;
pub(crate) mod versions;
pub(crate) mod waits;
