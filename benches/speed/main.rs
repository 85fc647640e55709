//! Time and memory beside the peers, as ratios from one run. Prints Markdown tables.
//!
//! Arguments choose tables by name. It measures `target/release/ocaml-callgraph`, which `make bench`
//! builds first. Recordings are kept in `target/bench`; remove that for fresh ones.

mod freezer;
mod heap;
mod inputs;
mod reading;
mod recorder;
mod timing;
mod turns;

fn main() {
    lab::print_tables(&[
        ("peers", &reading::print_peers),
        ("threads", &reading::print_threads),
        ("outputs", &reading::print_outputs),
        ("scaling", &reading::print_scaling),
        ("estimating", &reading::print_estimating),
        ("slowdown", &recorder::print_slowdown),
        ("size", &recorder::print_size),
        ("idle", &recorder::print_idle),
        ("allocation", &recorder::print_allocation),
        ("lwt", &recorder::print_lwt),
        ("faults", &recorder::print_faults),
        ("heap", &heap::print),
    ]);
}
