//! Which boxes to draw. Only the widest are kept, and the others leave their width to their parents.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use indexmap::IndexMap;
use profile::{Profile, Step, Tree};
use rustc_hash::FxBuildHasher;

use super::stacks::{Form, Stack, Stacks};

/// More boxes make a file that browsers are slow to zoom.
const MAX_BOXES: usize = 7000;

/// A box thinner than this part of the picture does not make it taller than [`MIN_ROWS`].
const THIN_BOX_DIVISOR: u64 = 200;
const MIN_ROWS: usize = 12;

/// The stacks that agree from the first row up to this box's row.
pub(super) struct FrameBox {
    pub(super) step: Step,
    /// The index of the box that this one stands on, or `None` in the first row.
    pub(super) parent: Option<usize>,
    pub(super) weight: u64,
    /// The weight of the samples that were taken in this very frame.
    pub(super) own_weight: u64,
    /// The weight of the samples in which this frame is an estimate.
    pub(super) estimated: u64,
    /// The weight for each value of [`Stack::thread`]. Zeros at the end are left out.
    pub(super) by_thread: Vec<u64>,
}

/// A box that may yet be drawn.
struct Candidate<'a> {
    step: Step,
    parent: Option<usize>,
    row: usize,
    stacks: Vec<&'a Stack>,
}

/// Gives the boxes, each after its parent, and notes on what was done to make them fit.
pub(super) fn choose(profile: &Profile, form: Form) -> (Vec<FrameBox>, Vec<&'static str>) {
    let Stacks { tree, all, mut notes } = Stacks::new(profile, form);
    // The widest candidate comes first, and of equal ones the one that was found first.
    let (mut candidates, mut found) = (BTreeMap::new(), 0..);
    let mut by_width = |candidate: &Candidate<'_>| {
        (Reverse(candidate.stacks.iter().map(|stack| stack.weight).sum::<u64>()), found.next())
    };
    candidates.extend(
        split(&tree, &Vec::from_iter(&all), None, 0).map(|first| (by_width(&first), first)),
    );
    let (mut boxes, mut rows, mut has_left_out) = (Vec::new(), MIN_ROWS, false);
    let least = profile.total_weight() / THIN_BOX_DIVISOR;
    // Two places are kept for inferno's root box and for the one added below.
    while boxes.len() + 2 < MAX_BOXES
        && let Some(((Reverse(weight), _), widest)) = candidates.pop_first()
    {
        if weight < least && widest.row >= rows {
            has_left_out = true;
            continue;
        }
        rows = rows.max(widest.row + 1);
        boxes.push(widest.weigh(form));
        let children = split(&tree, &widest.stacks, Some(boxes.len() - 1), widest.row + 1);
        candidates.extend(children.map(|child| (by_width(&child), child)));
    }
    if has_left_out || !candidates.is_empty() {
        notes.push("thin boxes left out");
    }
    // inferno's root box cannot have a weight of its own, so stacks without any box share one.
    let undrawn =
        candidates.into_values().filter(|left| left.row == 0).flat_map(|left| left.stacks);
    let stacks: Vec<_> = undrawn.chain(all.iter().filter(|stack| stack.rows.is_empty())).collect();
    if !stacks.is_empty() {
        boxes.push(Candidate { step: Step::Omitted, parent: None, row: 0, stacks }.weigh(form));
    }
    (boxes, notes)
}

/// Groups the stacks that share the box `parent` by their frame in the next row.
fn split<'a>(
    tree: &Tree<Step>,
    stacks: &[&'a Stack],
    parent: Option<usize>,
    row: usize,
) -> impl Iterator<Item = Candidate<'a>> + use<'a> {
    let mut groups: IndexMap<Step, Vec<&Stack>, FxBuildHasher> = IndexMap::default();
    // Neighbouring stacks mostly agree, so a run of them is looked up only once.
    for run in stacks.chunk_by(|a, b| a.rows.get(row) == b.rows.get(row)) {
        if let Some(&node) = run[0].rows.get(row) {
            groups.entry(tree.label(node)).or_default().extend_from_slice(run);
        }
    }
    groups.into_iter().map(move |(step, stacks)| Candidate { step, parent, row, stacks })
}

impl Candidate<'_> {
    fn weigh(&self, form: Form) -> FrameBox {
        let Candidate { step, parent, row, .. } = *self;
        let (mut own_weight, mut estimated, mut by_thread) = (0, 0, Vec::new());
        for stack in &self.stacks {
            let is_sampled =
                if form == Form::Inverted { row == 0 } else { row + 1 == stack.rows.len() };
            own_weight += if is_sampled { stack.weight } else { 0 };
            estimated += (stack.estimated_rows >> row & 1) * stack.weight;
            if by_thread.len() <= stack.thread {
                by_thread.resize(stack.thread + 1, 0);
            }
            by_thread[stack.thread] += stack.weight;
        }
        FrameBox { step, parent, weight: by_thread.iter().sum(), own_weight, estimated, by_thread }
    }
}
