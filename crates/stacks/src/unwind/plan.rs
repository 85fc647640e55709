//! Deciding how to leave an address that has no descriptor. Each is decided once.

use binary::{Function, Image, OcamlFrame, Rule, Saved, Value};
use rustc_hash::FxHashMap;

use crate::unwind::trace::Site;

const ARM64_LINK: u8 = 30;
const ARM64_SP: u8 = 31;
const AMD64_R13: u8 = 13;

#[derive(Clone, Debug)]
pub(super) enum Plan {
    /// The frame ends at this address, with a return address that must have a descriptor.
    Ocaml(Value),
    /// As `Ocaml`, but the return address is in the link register.
    OcamlLeaf(Value),
    /// The frame is left by this row of call frame information.
    Cfi(Rule),
    /// As `Cfi`, for a rule that may be wrong: the caller that it gives counts only if its call can lead here.
    DoubtfulCfi(Rule),
    /// An exception is about to enter its handler, which is all that is left of the callers.
    AtTrap,
    /// The same, once the handler's address is in this register.
    AtHandler(u8),
    /// The function's callers are no longer on the stack.
    Abandoned,
    /// The process began here.
    Root,
    /// Nothing says where the caller is.
    Search,
}

/// The plan of each site that has needed one.
#[derive(Default)]
pub(super) struct Plans {
    known: FxHashMap<Site, Plan>,
}

impl Plans {
    pub(super) fn get(&mut self, site: Site, image: &Image) -> &Plan {
        let is_return = matches!(site, Site::Return(..));
        let decide = || Plan::new(image, site.address(), is_return);
        self.known.entry(site).or_insert_with(decide)
    }
}

/// Whether the image may be OCaml 5's. A plugin has no runtime to tell by, so it counts as such.
pub(super) fn has_fibers(image: &Image) -> bool {
    image.runtime().is_none_or(|runtime| runtime.fibers().is_some())
}

impl Plan {
    fn new(image: &Image, address: u64, is_return: bool) -> Plan {
        let inside = address.wrapping_sub(is_return.into());
        let cfi = || {
            let mut rule = image.cfi_rule(inside)?;
            // The runtime's arm64 stubs do not say where they save the link register.
            if is_return && rule.return_address == Saved::InRegister(ARM64_LINK) {
                rule.return_address = Saved::AtFrame(-8);
            }
            // They also say that it is saved while it is still, or again, in its register.
            if !is_return && rule.frame_address == Value::new(ARM64_SP, 0) {
                (rule.return_address, rule.saved) = match rule.return_address {
                    Saved::AtFrame(_) => (Saved::InRegister(ARM64_LINK), Vec::new()),
                    other => (other, rule.saved),
                };
            }
            Some(rule)
        };
        let by_code = |function: Function| match image.ocaml_frame(function, address) {
            OcamlFrame::At(frame) => Some(Plan::Ocaml(frame)),
            OcamlFrame::InLink(frame) => Some(Plan::OcamlLeaf(frame)),
            OcamlFrame::AtTrap => Some(Plan::AtTrap),
            OcamlFrame::AtHandler(register) => Some(Plan::AtHandler(register)),
            OcamlFrame::Abandoned => Some(Plan::Abandoned),
            OcamlFrame::Unknown => None,
        };
        let plan = match image.function_at(inside) {
            // Where the tables and the CFI differ, the CFI has one of its known errors.
            Some(function) if image.is_ocaml(function) => {
                by_code(function).or_else(|| cfi().map(|rule| Plan::Ocaml(rule.frame_address)))
            }
            Some(function)
                if image.is_runtime_stub(function)
                    && cfi().is_none_or(|rule| rule.frame_address.then_load.is_none()) =>
            {
                // At a return address, the code tells the frame only if the stub saved it in r13.
                let is_in_r13 =
                    |plan: &Plan| matches!(plan, Plan::Ocaml(end) if end.register == AMD64_R13);
                let plan = by_code(function).filter(|plan| !is_return || is_in_r13(plan));
                plan.or_else(|| cfi().map(Plan::DoubtfulCfi))
            }
            // The dynamic loader's entry has no CFI to say that it is the outermost.
            _ if image.is_entry_point(inside) => Some(Plan::Root),
            _ => cfi()
                .map(Plan::Cfi)
                .or_else(|| image.rule_from_code(address).map(Plan::DoubtfulCfi)),
        };
        plan.unwrap_or(Plan::Search)
    }
}
