//! Why stacks were not whole as recorded, which decides what would mend them.

use crate::estimate::collect::Collector;
use crate::unwind::trace::End;

/// A record of perf's holds at most 64 KB, of which a stack gets about this much.
pub(crate) const LARGEST_COPY: u64 = 65_000;

/// The weight of the samples whose stacks were not whole as recorded, by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shortfall {
    /// The copy of the stack was too short, and a longer one may do.
    pub short_copy: u64,
    /// The stack is longer than any copy that perf can take.
    pub past_any_copy: u64,
    /// A recorded chain of addresses ended early.
    pub short_chain: u64,
    /// OCaml 5: the sample held only the C stack, or one fiber.
    pub other_stack: u64,
    /// No callers were recorded, or none that were true.
    pub no_callers: u64,
}

impl std::ops::AddAssign for Shortfall {
    fn add_assign(&mut self, other: Shortfall) {
        self.short_copy += other.short_copy;
        self.past_any_copy += other.past_any_copy;
        self.short_chain += other.short_chain;
        self.other_stack += other.other_stack;
        self.no_callers += other.no_callers;
    }
}

impl Collector {
    /// `stack_copy` is the most bytes that a sample could hold.
    pub(crate) fn shortfall(&self, event: u32, stack_copy: u32) -> Shortfall {
        let mut shortfall = Shortfall::default();
        let is_largest = u64::from(stack_copy) >= LARGEST_COPY;
        for sample in self.samples.iter().filter(|sample| sample.tag.event == event) {
            let cause = match sample.end {
                End::Whole | End::Lost => continue,
                End::Cut if stack_copy == 0 => &mut shortfall.short_chain,
                End::Cut if is_largest || sample.is_past_any_copy => &mut shortfall.past_any_copy,
                End::Cut => &mut shortfall.short_copy,
                End::OnCStack | End::Fiber => &mut shortfall.other_stack,
                End::NoCallers => &mut shortfall.no_callers,
            };
            *cause += sample.tag.weight;
        }
        shortfall
    }
}
