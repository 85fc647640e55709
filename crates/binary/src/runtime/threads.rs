//! The threads that the runtime starts for itself.

use crate::call::Callee;
use crate::image::Image;
use crate::symbols::Function;

/// A thread that the runtime keeps beside a domain's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Helper {
    /// It takes part in collections while the domain's threads are blocked.
    Backup,
    /// It asks the running thread to yield, twenty times a second.
    Tick,
}

/// For a stripped program: of the entries here that a thread's function calls, the first decides.
const KNOWN_CALLS: [(&str, Option<Helper>); 4] = [
    ("caml_callback", None),
    ("caml_record_signal", Some(Helper::Tick)),
    ("caml_interrupt_self", Some(Helper::Tick)),
    ("caml_plat_wait", Some(Helper::Backup)),
];

impl Helper {
    /// Its name in reports and saved profiles.
    pub fn name(self) -> &'static str {
        match self {
            Helper::Backup => "backup",
            Helper::Tick => "tick",
        }
    }

    /// The helper with this [`name`](Helper::name).
    pub fn named(name: &str) -> Option<Helper> {
        [Helper::Backup, Helper::Tick].into_iter().find(|helper| helper.name() == name)
    }
}

impl Image {
    /// The helper that a thread is if it began in this function.
    pub fn helper_starting_in(&self, function: Function) -> Option<Helper> {
        match self.symbol(function).as_deref() {
            Some("backup_thread_func") => return Some(Helper::Backup),
            Some("caml_thread_tick") => return Some(Helper::Tick),
            Some(_) => return None,
            None => {}
        }
        let name = |&return_address: &u64| {
            let Callee::Direct(target) = self.call_before(return_address)?.callee else {
                return None;
            };
            self.symbol(self.function_at(target)?)
        };
        let callees: Vec<_> = self.exits(function).calls.iter().filter_map(name).collect();
        let is_called = |known: &str| callees.iter().any(|callee| callee.starts_with(known));
        KNOWN_CALLS.into_iter().find(|(known, _)| is_called(known))?.1
    }
}
