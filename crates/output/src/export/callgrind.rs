//! The callgrind format, for KCachegrind and `callgrind_annotate`.
//!
//! Those add up the calls into a function to get its inclusive cost. So only the call into the
//! outermost frame of a recursion is written, and no total passes 100%.

use std::collections::BTreeMap;
use std::io::{self, Write};

use indexmap::IndexSet;
use profile::{FunctionId, NodeId, Profile};
use rustc_hash::FxBuildHasher;

use crate::text::printable;

/// Writes the profile for callgrind's viewers.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    // A call is a function, a line in it and the callee. Index 0 stands for the calls that are left out.
    let mut calls: IndexSet<Option<(FunctionId, u32, FunctionId)>, FxBuildHasher> =
        [None].into_iter().collect();
    let mut call_of = vec![0_u32; profile.tree.node_count()];
    let mut open = vec![0_u32; profile.function_ids().len()];
    profile.tree.walk(|node, entering| {
        let (callee, parent) = (profile.frame_at(node).function, profile.tree.parent(node));
        if entering && open[callee.index()] == 0 && parent != NodeId::ROOT {
            let caller = profile.frame_at(parent);
            call_of[node.index()] =
                calls.insert_full(Some((caller.function, caller.line, callee))).0 as u32;
        }
        open[callee.index()] =
            open[callee.index()].wrapping_add_signed(if entering { 1 } else { -1 });
    });
    let mut lines: BTreeMap<(FunctionId, Option<FunctionId>, u32), (u64, u64)> = BTreeMap::new();
    for (call, cost) in
        calls.iter().zip(profile.call_costs(calls.len(), |node| call_of[node.index()] as usize))
    {
        lines.extend(call.filter(|_| cost.inclusive > 0).map(|(caller, line, callee)| {
            ((caller, Some(callee), line), (cost.inclusive, cost.estimated))
        }));
    }
    for sample in profile.samples() {
        let frame = profile.frame_at(sample.stack);
        lines.entry((frame.function, None, frame.line)).or_default().0 += sample.weight;
    }
    let unit = profile.event().unit.name();
    writeln!(out, "# callgrind format\nversion: 1\ncreator: ocaml-callgraph\npositions: line")?;
    writeln!(out, "events: {unit} estimated\nsummary: {} 0", profile.total_weight())?;
    // Each name follows its number in parentheses, so that a name which itself starts with a
    // parenthesis is not taken for a number.
    let mut is_named = vec![false; profile.function_ids().len()];
    let mut names = |id: FunctionId| match std::mem::replace(&mut is_named[id.index()], true) {
        true => [(); 2].map(|()| format!("({})", id.index() + 1)),
        false => {
            let file = Some(profile.function(id).file.as_str())
                .filter(|file| !file.is_empty())
                .unwrap_or("???");
            [file, &profile.label(id)]
                .map(|name| format!("({}) {}", id.index() + 1, printable(name)))
        }
    };
    let mut current = None;
    for ((function, callee, line), (weight, estimated)) in lines {
        if current.replace(function) != Some(function) {
            let [file, name] = names(function);
            writeln!(out, "\nfl={file}\nfn={name}")?;
        }
        if let Some(callee) = callee {
            let [file, name] = names(callee);
            writeln!(out, "cfi={file}\ncfn={name}\ncalls=1 {}", profile.function(callee).line)?;
        }
        writeln!(out, "{line} {weight} {estimated}")?;
    }
    Ok(())
}
