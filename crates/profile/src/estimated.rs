//! Which frames of a sample's stack are estimates.

/// What follows the name of an estimated frame in a format that has no other way to mark it.
pub const ESTIMATE_SUFFIX: &str = "_[e]";

/// The range of a stack's frames that are estimates, counted from the sampled frame, which is 0.
///
/// It belongs to the sample and not to the tree, so that a call path is stored once however
/// much of it each sample saw.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Estimated {
    /// The innermost estimated frame. It lies beyond the root if only frames that are never shown,
    /// such as the C start-up, were estimated.
    pub start: u32,
    /// One past the outermost estimated frame. It may lie beyond the root.
    pub end: u32,
}

impl Estimated {
    /// Every frame was observed.
    pub const NONE: Estimated = Estimated { start: 0, end: 0 };

    /// All frames but the innermost `observed` ones.
    pub fn beyond(observed: u32) -> Estimated {
        Estimated { start: observed, end: u32::MAX }
    }

    /// The shortest range that covers every flagged frame, given innermost first.
    pub fn covering(flags: impl IntoIterator<Item = bool>) -> Estimated {
        let mut flagged = (0..).zip(flags).filter(|&(_, flag)| flag).map(|(depth, _)| depth);
        flagged.next().map_or(Estimated::NONE, |start| Estimated {
            start,
            end: flagged.last().unwrap_or(start) + 1,
        })
    }

    /// The range when so many of the innermost frames are taken off.
    pub fn without_innermost(self, frames: u32) -> Estimated {
        let end = if self.end == u32::MAX { self.end } else { self.end.saturating_sub(frames) };
        let rest = Estimated { start: self.start.saturating_sub(frames), end };
        if rest.is_empty() { Estimated::NONE } else { rest }
    }

    /// Whether no frame is an estimate.
    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }

    /// Whether the frame this far from the sampled one is an estimate.
    pub fn contains(self, distance: usize) -> bool {
        (self.start as usize..self.end as usize).contains(&distance)
    }
}
