//! Walking a stack from its registers and memory.
//!
//! A return address with a descriptor is stepped over with the frame tables. Any other address
//! gets a [`Plan`]. Every caller of OCaml code must have a descriptor, so a wrong step shows at once.

mod abi;
mod allocation;
pub(crate) mod chain;
pub(crate) mod edges;
mod plain;
mod plan;
mod registers;
mod runtime;
mod search;
pub(crate) mod trace;

use binary::{Image, Rule, Saved};
use plan::Plan;
pub(crate) use registers::{Memory, Registers};
use rustc_hash::FxHashMap;

use crate::replay::address_space::{AddressSpace, Mapped};
use crate::replay::modules::Binaries;
use crate::unwind::trace::{End, Frame, Site, Trace};
use crate::{Options, Withheld};
use edges::Code;

/// Damaged data could make a cycle of stacks.
const MAX_FRAMES: usize = 4_000_000;
/// A frame further than this from the stack pointer is on another stack.
const MAX_FRAME_SIZE: u64 = 1 << 20;

/// What has been worked out about the code so far. One for each thread of ours.
pub(crate) struct Unwinder {
    /// A walk gives up once it has more frames than this.
    pub(crate) max_frames: usize,
    withheld: Withheld,
    estimates: bool,
    plans: FxHashMap<Site, Plan>,
    /// By caller and callee.
    edges: FxHashMap<(Site, Site), bool>,
    starts_stack: FxHashMap<Site, bool>,
    frame_sizes: plain::FrameSizes,
}

/// The outcome of trying to leave a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    /// The registers are now the caller's.
    Caller,
    /// The registers are now those of a frame further out, beyond some that are not in memory.
    Leap,
    Done(End),
    /// The way to the caller is unknown or leads to nonsense.
    Stuck,
}

struct Walk<'a, M> {
    unwinder: &'a mut Unwinder,
    space: &'a AddressSpace,
    memory: M,
    /// The mapping of the last lookup, which the next one mostly needs again.
    recent: Option<Mapped<'a>>,
    /// OCaml 5: the C frame of the outermost callback so far on this fiber, or of one about to begin.
    callback: Option<u64>,
}

impl Unwinder {
    pub(crate) fn new(options: &Options) -> Unwinder {
        let (plans, edges, starts_stack, frame_sizes) = Default::default();
        Unwinder {
            max_frames: MAX_FRAMES,
            withheld: options.withheld,
            estimates: !options.exact_only,
            plans,
            edges,
            starts_stack,
            frame_sizes,
        }
    }

    /// Appends the frames from `registers` outwards, and says why they end.
    pub(crate) fn unwind(
        &mut self,
        space: &AddressSpace,
        mut registers: Registers,
        memory: impl Memory,
        trace: &mut Trace,
    ) {
        let limit = trace.frames.len() + self.max_frames;
        let mut walk =
            Walk { unwinder: self, space, memory, recent: None, callback: Some(registers.sp()) };
        let mut callee = Site::Unmapped;
        let mut callee_registers = None;
        trace.end = loop {
            if !registers.has_callee_saved() {
                callee =
                    walk.ocaml_frames(&mut registers, &mut trace.frames, limit).unwrap_or(callee);
            }
            let mut frame = Frame::from(walk.site(&registers));
            let own_registers = if walk.unwinder.estimates && registers.has_callee_saved() {
                Some(registers)
            } else {
                None
            };
            let mut step = walk.step(&mut registers, &mut frame, callee);
            if step == Step::Stuck {
                frame.address = 0;
                step = walk.search(&mut registers, frame.site);
            }
            trace.frames.push(frame);
            callee = frame.site;
            match step {
                _ if trace.frames.len() > limit => break End::Lost,
                Step::Caller => {}
                Step::Leap => trace.push(Site::Marker(profile::Marker::Gap)),
                Step::Done(End::OnCStack) => {
                    let site =
                        callee_registers.and_then(|callee| walk.allocation_site(&callee, frame));
                    site.into_iter().for_each(|site| trace.push_estimate(site));
                    break End::OnCStack;
                }
                Step::Done(end) => break end,
                Step::Stuck => break End::Lost,
            }
            callee_registers = own_registers;
        };
    }
}

impl<'a, M: Memory> Walk<'a, M> {
    fn mapped(&mut self, address: u64) -> Option<Mapped<'a>> {
        if !self.recent.is_some_and(|recent| recent.contains(address)) {
            self.recent = Some(self.space.find(address)?);
        }
        self.recent
    }

    fn site(&mut self, registers: &Registers) -> Site {
        let mapped = self.mapped(registers.pc.wrapping_sub(registers.is_return.into()));
        mapped.map_or(Site::Unmapped, |mapped| mapped.site(registers.pc, registers.is_return))
    }

    /// The code at a return address, if we have its binary.
    fn code(&mut self, return_address: u64) -> Option<Code<'a>> {
        let mapped = self.mapped(return_address.wrapping_sub(1))?;
        let (image, bias) = mapped.image?;
        Some(Code { module: mapped.module, image, address: return_address.wrapping_sub(bias) })
    }

    /// Leaves the frame that `registers` are in, and notes its address. `callee` is the frame before.
    fn step(&mut self, registers: &mut Registers, frame: &mut Frame, callee: Site) -> Step {
        let inside = registers.pc.wrapping_sub(registers.is_return.into());
        let Some((image, bias)) = self.mapped(inside).and_then(|mapped| mapped.image) else {
            return Step::Stuck;
        };
        let address = registers.pc.wrapping_sub(bias);
        // An interrupted instruction can share its address with the return of a call that raises.
        if registers.is_return
            && let Some(descriptor) = image.descriptor(address)
        {
            if descriptor.returns_to_c() {
                return self.cross_marker(image, address, registers, callee);
            }
            frame.address = registers.sp().wrapping_add(descriptor.frame_size());
            return match self.leave_ocaml(registers, frame.address) {
                Step::Stuck => Step::Done(End::Lost),
                step => step,
            };
        }
        let withheld = self.unwinder.withheld;
        let plan = (self.unwinder.plans.entry(frame.site))
            .or_insert_with(|| Plan::new(image, address, registers.is_return, withheld));
        match plan {
            Plan::Ocaml(end) => {
                let is_on_c_stack =
                    end.register != registers.abi.stack_pointer && has_fibers(image);
                let Some(end) = registers.evaluate(*end, &self.memory) else {
                    return if is_on_c_stack { Step::Done(End::OnCStack) } else { Step::Stuck };
                };
                frame.address = end;
                match self.leave_ocaml(registers, end) {
                    Step::Done(End::Cut) if is_on_c_stack => Step::Done(End::OnCStack),
                    step => step,
                }
            }
            Plan::OcamlLeaf(end) => {
                let link = registers.abi.link.and_then(|link| registers.get(link));
                let Some((pc, end)) = link.zip(registers.evaluate(*end, &self.memory)) else {
                    return Step::Stuck;
                };
                frame.address = end;
                self.return_to_ocaml(registers, pc, end)
            }
            Plan::Cfi(rule) => match follow(rule, registers, frame, &self.memory) {
                Ok(caller) => self.move_to(registers, caller),
                Err(step) => step,
            },
            Plan::DoubtfulCfi(rule) => match follow(rule, registers, frame, &self.memory) {
                Ok(caller) if self.can_call(caller.pc, frame.site) => {
                    self.move_to(registers, caller)
                }
                Ok(_) => Step::Stuck,
                Err(step) => step,
            },
            Plan::AtTrap => {
                self.enter_handler(registers).map_or(Step::Done(End::Lost), |()| Step::Caller)
            }
            Plan::Abandoned => Step::Done(End::Lost),
            Plan::Root => Step::Done(End::Whole),
            Plan::Search => Step::Stuck,
        }
    }

    fn move_to(&mut self, registers: &mut Registers, caller: Registers) -> Step {
        if self.mapped(caller.pc.wrapping_sub(1)).is_none() {
            return Step::Stuck;
        }
        *registers = caller;
        Step::Caller
    }

    /// Returns from an OCaml frame that ends at `end`.
    fn leave_ocaml(&mut self, registers: &mut Registers, end: u64) -> Step {
        let Some(pc) = (self.memory)(end.wrapping_sub(8)) else { return Step::Done(End::Cut) };
        if end == registers.sp() { Step::Stuck } else { self.return_to_ocaml(registers, pc, end) }
    }

    fn return_to_ocaml(&mut self, registers: &mut Registers, pc: u64, end: u64) -> Step {
        let is_caller = self.mapped(pc.wrapping_sub(1)).is_some_and(|mapped| {
            mapped
                .image
                .is_none_or(|(image, bias)| image.descriptor(pc.wrapping_sub(bias)).is_some())
        });
        if !is_caller {
            return Step::Stuck;
        }
        registers.return_to(pc, end);
        Step::Caller
    }

    /// Whether the call that returns to `return_address` can have led to `callee`.
    fn can_call(&mut self, return_address: u64, callee: Site) -> bool {
        let Some(caller) = self.code(return_address) else { return false };
        let space = self.space;
        let key = (Site::Return(caller.module, caller.address), callee);
        *self
            .unwinder
            .edges
            .entry(key)
            .or_insert_with(|| edges::can_call(caller, space.function_at(callee)))
    }
}

/// A plugin has no runtime to ask, but only OCaml 5 code keeps its frame in another register.
fn has_fibers(image: &Image) -> bool {
    image.runtime().is_none_or(|runtime| runtime.stack_model == binary::StackModel::Fibers)
}

fn follow(
    rule: &Rule,
    registers: &Registers,
    frame: &mut Frame,
    memory: &impl Memory,
) -> Result<Registers, Step> {
    if rule.return_address == Saved::Lost {
        return Err(Step::Done(End::Whole));
    }
    // OCaml 5's stubs find their frame through a link on the C stack. GCC's own loads add nothing.
    let switches_stack = rule.frame_address.then_load.is_some_and(|addend| addend > 0);
    let Some(end) = registers.evaluate(rule.frame_address, memory) else {
        let has_base = registers.get(rule.frame_address.register).is_some();
        return Err(match (switches_stack, has_base) {
            (true, _) => Step::Done(End::OnCStack),
            (false, true) => Step::Done(End::Cut),
            (false, false) => Step::Stuck,
        });
    };
    let size = end.wrapping_sub(registers.sp());
    let keeps_return_address = matches!(rule.return_address, Saved::InRegister(_));
    if !(switches_stack
        || rule.is_signal
        || size <= MAX_FRAME_SIZE && (size > 0 || keeps_return_address))
    {
        return Err(Step::Stuck);
    }
    frame.address = end;
    let end = if switches_stack { End::OnCStack } else { End::Cut };
    registers.restore(rule, frame.address, memory).ok_or(Step::Done(end))
}
