//! Keeping a recorded chain as far as the binaries do not contradict it.

use binary::{Callee, runtime_names};
use profile::Marker;
use rustc_hash::FxHashMap;

use crate::Options;
use crate::replay::modules::Binaries;
use crate::unwind::edges::{self, Code};
use crate::unwind::stop::{Stop, log_stop};
use crate::unwind::trace::{End, Site, Trace};

/// The outermost functions of stacks that hold no OCaml code.
pub(crate) const NATIVE_ROOTS: [&str; 9] = [
    "_start",
    "__libc_start_main",
    "__libc_start_call_main",
    "start_thread",
    "clone",
    "__clone",
    "clone3",
    "__clone3",
    "runtime.goexit",
];

/// How a chain was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Method {
    /// The kernel followed `rbp`, which skips the caller of any function that has not set it.
    FramePointers,
    /// perf unwound a copy of the stack.
    Unwinding,
}

/// What the code says of a frame as the caller of the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Link {
    /// Nothing speaks against it.
    Sound,
    /// The caller is on the stack, but it did not call this function.
    Skips,
    /// Inside a `try`, the compiler's CFI has perf take the handler's address for a caller's.
    Handler,
    /// It cannot be the caller, so the rest of the chain is worthless.
    False,
}

/// The functions that tell how a stack ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Landmark {
    None,
    /// The first OCaml function of the program, a thread or a domain.
    StackStart,
    /// The stub through which C calls OCaml.
    Entry,
    /// The stub at the outer end of a fiber.
    FiberTop,
    /// One of OCaml 5's stubs that move from a fiber to the C stack.
    StackSwitch,
    NativeRoot,
}

pub(crate) struct ChainChecker {
    estimates: bool,
    skipped: FxHashMap<(Site, Site), Option<Site>>,
    links: FxHashMap<(Site, Site, Method), Verdict>,
    landmarks: FxHashMap<Site, Landmark>,
    /// The chain at hand, with what was found of each frame, and how it was made.
    chain: Vec<Site>,
    verdicts: Vec<Option<Verdict>>,
    method: Method,
    last_chain: Vec<Site>,
}

/// A frame's landmark, and its link to its callee.
type Verdict = (Landmark, Link);

impl ChainChecker {
    pub(crate) fn new(options: &Options) -> ChainChecker {
        let (skipped, links, landmarks, chain, verdicts, last_chain) = Default::default();
        ChainChecker {
            estimates: !options.exact_only,
            skipped,
            links,
            landmarks,
            chain,
            verdicts,
            method: Method::Unwinding,
            last_chain,
        }
    }

    /// A chain mostly ends like the one before it, and the verdicts on those frames stand.
    fn start(&mut self, chain: impl Iterator<Item = Site>, method: Method) {
        std::mem::swap(&mut self.chain, &mut self.last_chain);
        self.chain.clear();
        self.chain.extend(chain);
        let pairs = self.chain.iter().rev().zip(self.last_chain.iter().rev());
        let shared = pairs.take_while(|(new, old)| new == old).count();
        // The innermost shared frame has another callee now, so its verdict does not stand.
        let kept = if method == self.method { shared.saturating_sub(1) } else { 0 };
        let unknown = std::iter::repeat_n(None, self.chain.len() - kept);
        self.verdicts.splice(..self.last_chain.len() - kept, unknown);
        self.method = method;
    }

    fn find_verdict(&mut self, at: usize, binaries: &impl Binaries) -> Verdict {
        let (site, method) = (self.chain[at], self.method);
        let mut landmark =
            || *self.landmarks.entry(site).or_insert_with(|| landmark(site, binaries));
        let Some(&callee) = self.chain[..at].last() else { return (landmark(), Link::Sound) };
        let find = || (landmark(), link(site, callee, method, binaries));
        let verdict = *self.links.entry((site, callee, method)).or_insert_with(find);
        *self.verdicts[at].insert(verdict)
    }

    /// Appends the true part of a user-space chain, given innermost first.
    pub(crate) fn check(
        &mut self,
        chain: impl Iterator<Item = Site>,
        method: Method,
        binaries: &impl Binaries,
        trace: &mut Trace,
    ) {
        let first = trace.frames.len();
        let mut callee: Option<(Site, Landmark)> = None;
        let mut is_contradicted = false;
        self.start(chain, method);
        for at in 0..self.chain.len() {
            let site = self.chain[at];
            let (landmark, link) =
                self.verdicts[at].unwrap_or_else(|| self.find_verdict(at, binaries));
            if let Some((callee, callee_landmark)) = callee {
                match link {
                    Link::Sound => {}
                    Link::Skips => {
                        // A sample has one run of estimates. A second would mark the frames between too.
                        let may_estimate = self.estimates && trace.estimated.is_none();
                        let find = || skipped_frame(site, callee, binaries);
                        match may_estimate
                            .then(|| *self.skipped.entry((site, callee)).or_insert_with(find))
                            .flatten()
                        {
                            Some(skipped) => trace.push_estimate(skipped.into()),
                            None => trace.push(Site::Marker(Marker::Gap)),
                        }
                    }
                    Link::Handler => continue,
                    Link::False => {
                        is_contradicted = true;
                        break;
                    }
                }
                if (landmark, callee_landmark) == (Landmark::Entry, Landmark::StackStart) {
                    trace.push(site);
                    trace.end = End::Whole;
                    return;
                }
            }
            trace.push(site);
            callee = Some((site, landmark));
        }
        let kept = &trace.frames[first..];
        let is_near_root = kept
            .iter()
            .rev()
            .take(3)
            .any(|f| self.landmarks.get(&f.site) == Some(&Landmark::NativeRoot));
        trace.end = match callee {
            _ if is_near_root => End::Whole,
            Some((_, Landmark::FiberTop)) => End::Fiber,
            Some((site, landmark))
                if method == Method::Unwinding && is_switch(site, landmark, binaries) =>
            {
                End::OnCStack
            }
            _ if kept.len() <= 1 => End::NoCallers,
            _ if is_contradicted && method == Method::FramePointers => End::NoCallers,
            _ => End::Cut,
        };
        if let Some((site, _)) = callee {
            let reason = match trace.end {
                End::Fiber => Stop::FiberEnds.reason(),
                End::OnCStack => Stop::OnCStack.reason(),
                _ if !is_contradicted => "the recorded chain ends there",
                _ if method == Method::Unwinding => "the next recorded frame cannot have called it",
                _ => "its frame pointer leads to no code that can have called it",
            };
            log_stop(trace.end, site, binaries, reason);
        }
    }
}

/// The one function that the caller's call leads to and that calls the callee by name.
fn skipped_frame(caller: Site, callee: Site, binaries: &impl Binaries) -> Option<Site> {
    let Site::Return(module, address) = caller else { return None };
    let image = binaries.image(module)?;
    let call = image.call_before(address)?;
    let entered = binaries
        .function_at(callee)
        .filter(|&(other, ..)| other == module)
        .map(|(.., function)| function);
    let targets = image.tail_closure(call.primitive.unwrap_or(call.callee));
    let mut found = targets.into_iter().filter_map(|target| {
        let Callee::Direct(target) = target else { return None };
        let enters = |&site: &u64| {
            image.call_before(site).is_some_and(|call| image.enters_by_name(call, entered))
        };
        image.exits(image.function_at(target)?).calls.iter().copied().find(enters)
    });
    found.next().filter(|_| found.next().is_none()).map(|site| Site::Return(module, site))
}

/// Whether the frame's caller is on a fiber while its callee is on the C stack.
fn is_switch(site: Site, landmark: Landmark, binaries: &impl Binaries) -> bool {
    let Site::Return(_, address) = site else { return false };
    binaries.function_at(site).is_some_and(|(_, image, function)| {
        let is_noalloc_call = image.is_ocaml(function) && image.descriptor(address).is_none();
        image.runtime().is_some_and(|runtime| runtime.fiber_marker.is_some())
            && (landmark == Landmark::StackSwitch || is_noalloc_call)
    })
}

fn landmark(site: Site, binaries: &impl Binaries) -> Landmark {
    let found = binaries.function_at(site);
    let symbol = match (site, found) {
        (Site::Printed(frame), _) => binaries.printed(frame).into(),
        (_, Some((_, image, function))) => image.symbol(function).unwrap_or_default(),
        _ => return Landmark::None,
    };
    let runtime = found.and_then(|(_, image, function)| Some((image.runtime()?, function)));
    let starts_stack =
        found.map_or_else(|| binary::starts_stack(&symbol), |(_, image, f)| image.starts_stack(f));
    match &*symbol {
        _ if starts_stack => Landmark::StackStart,
        runtime_names::START_PROGRAM => Landmark::Entry,
        _ if runtime.is_some_and(|(runtime, function)| function.contains(runtime.entry_marker)) => {
            Landmark::Entry
        }
        runtime_names::RUN_STACK => Landmark::FiberTop,
        name if runtime_names::switches_to_c_stack(name) => Landmark::StackSwitch,
        name if NATIVE_ROOTS.contains(&name.split('@').next().unwrap_or(name)) => {
            Landmark::NativeRoot
        }
        _ => Landmark::None,
    }
}

fn link(caller: Site, callee: Site, method: Method, binaries: &impl Binaries) -> Link {
    let function = binaries.function_at(callee);
    let is_signal = |site: Site| {
        let is_ocaml =
            binaries.function_at(site).is_some_and(|(_, image, function)| image.is_ocaml(function));
        let rule = site
            .code()
            .filter(|_| !is_ocaml)
            .and_then(|(module, at)| binaries.image(module)?.cfi_rule(at));
        rule.is_some_and(|rule| rule.is_signal)
    };
    let code = match caller {
        Site::Unmapped => return Link::False,
        _ if is_signal(caller) || is_signal(callee) => return Link::Sound,
        Site::Return(module, address) => {
            binaries.image(module).map(|image| Code { module, image, address })
        }
        _ => None,
    };
    let is_ocaml = function.is_some_and(|(_, image, function)| image.is_ocaml(function));
    // The runtime links a fiber to whichever code last resumed it.
    let is_fiber_top = function.is_some_and(|(_, image, f)| {
        image
            .runtime()
            .and_then(|runtime| runtime.fiber_marker)
            .is_some_and(|marker| f.contains(marker))
    });
    let is_linked = method == Method::Unwinding
        || function.zip(callee.code()).is_none_or(|((_, image, function), (_, inside))| {
            let address = inside + u64::from(is_ocaml && matches!(callee, Site::Return(..)));
            image.is_in_frame_pointer_chain(function, address) || is_fiber_top
        });
    if !is_linked && is_ocaml && !function.is_some_and(|(_, image, _)| image.has_frame_pointers()) {
        return Link::False;
    }
    // Nothing can be said against a caller in a binary that we lack.
    let Some(code) = code else { return if is_linked { Link::Sound } else { Link::Skips } };
    let is_same_function =
        binaries.function_at(caller).zip(function).is_some_and(|(a, b)| (a.0, a.2) == (b.0, b.2));
    if method == Method::Unwinding
        && is_ocaml
        && is_same_function
        && !edges::can_call(code, function)
    {
        return Link::Handler;
    }
    if code.image.call_before(code.address).is_none() {
        return Link::False;
    }
    let caller_is_ocaml =
        binaries.function_at(caller).is_some_and(|(_, image, f)| image.is_ocaml(f));
    match method {
        Method::FramePointers if caller_is_ocaml && !code.image.has_frame_pointers() => {
            // Only a C function with a frame pointer of its own can lead back to such code.
            if is_linked && edges::can_call(code, function) { Link::Sound } else { Link::False }
        }
        _ if is_linked && (is_fiber_top || edges::can_call(code, function)) => Link::Sound,
        Method::FramePointers if !is_linked || function.is_none() => Link::Skips,
        _ => Link::False,
    }
}
