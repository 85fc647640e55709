//! Why a stack has no more frames, in words for the log.

use crate::replay::modules::Binaries;
use crate::unwind::trace::{End, Site};

/// Why the unwinder went no further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    Whole,
    CopyEnds,
    OnCStack,
    FiberEnds,
    TooDeep,
    NoCallerFound,
    NoDescriptor,
    SwitchingStacks,
    NoHandler,
    NoRuntime,
    NoCallbackCaller,
    OcamlFramesBetween,
}

impl Stop {
    pub(super) fn end(self) -> End {
        match self {
            Stop::Whole => End::Whole,
            Stop::CopyEnds => End::Cut,
            Stop::OnCStack => End::OnCStack,
            Stop::FiberEnds => End::Fiber,
            _ => End::Lost,
        }
    }

    pub(super) fn reason(self) -> &'static str {
        match self {
            Stop::Whole => "it is the outermost frame",
            Stop::CopyEnds => "the sample's copy of the stack ends there",
            Stop::OnCStack => "the sample holds OCaml 5's C stack, and the callers are on a fiber",
            Stop::FiberEnds => "the fiber ends there, and the sample does not hold its parent",
            Stop::TooDeep => "it has more frames than we follow",
            Stop::NoCallerFound => {
                "no table gives its caller, and no return address further up the stack fits"
            }
            Stop::NoDescriptor => "the return address in its frame is not in the frame tables",
            Stop::SwitchingStacks => "an exception or an effect has moved the stack pointer away",
            Stop::NoHandler => "an exception is being raised, and its handler is not on the stack",
            Stop::NoRuntime => "it returns to C, and the binary holds no runtime that we know",
            Stop::NoCallbackCaller => {
                "it is a callback, and the OCaml code before it was not found"
            }
            Stop::OcamlFramesBetween => {
                "no table gives its caller, and the OCaml frames further up the stack do not fit"
            }
        }
    }
}

/// Logs why a stack ends at `site`, unless it is whole. The words hold nothing that differs between
/// samples, so that the logger can leave out repeats.
#[inline]
pub(super) fn log_stop(end: End, site: Site, binaries: &impl Binaries, reason: &str) {
    if end != End::Whole {
        log::debug!("a stack stops at {}: {reason}", place(site, end == End::Lost, binaries));
    }
}

/// The instruction matters only where we got lost. Elsewhere it would multiply the messages.
#[cold]
fn place(site: Site, with_address: bool, binaries: &impl Binaries) -> String {
    let Some(image) = site.code().and_then(|(module, _)| binaries.image(module)) else {
        return match site {
            Site::Printed(frame) => binaries.printed(frame).into(),
            Site::Unmapped => "an address where no code is mapped".into(),
            _ => "code whose binary is missing or was refused".into(),
        };
    };
    let function = binaries.function_at(site).and_then(|(.., function)| image.symbol(function));
    let code = match function {
        Some(symbol) if with_address => format!("{symbol} ({:#x})", site.address()),
        Some(symbol) => symbol.into(),
        None => format!("{:#x}", site.address()),
    };
    match image.path().to_string_lossy() {
        path if path.is_empty() => format!("{code} in code that has no file"),
        path => format!("{code} in {path}"),
    }
}
