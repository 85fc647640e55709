//! Source lines with their cost.

use std::collections::BTreeMap;
use std::io::{self, Write};

use indexmap::IndexSet;
use profile::{Cost, Fates, Function, FunctionId, NodeId, Profile};

use crate::report::{Style, fates};
use crate::text::{blocks, origin, percent, printable};

/// This many lines are shown on either side of a line that has a cost.
const CONTEXT: u32 = 3;

#[derive(Clone, Copy, Default)]
struct Line {
    cost: Cost,
    gc: u64,
    fates: Fates,
}

impl Line {
    fn is_empty(&self) -> bool {
        self.cost.inclusive == 0 && self.fates.allocated == 0
    }
}

/// Writes each function's lines, the costliest function first. `source` gives a function's text, or
/// else what to say of it.
pub fn write(
    profile: &Profile,
    functions: &[FunctionId],
    mut source: impl FnMut(&Function) -> Result<String, &'static str>,
    style: Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut keys: IndexSet<(FunctionId, u32)> = IndexSet::new();
    let groups: Vec<usize> =
        profile.frames().map(|frame| keys.insert_full((frame.function, frame.line)).0).collect();
    let group_of = |node: NodeId| groups[profile.tree.label(node).index()];
    let (costs, caused) = rayon::join(
        || profile.costs(keys.len(), group_of),
        || profile.caused(keys.len(), group_of),
    );
    let has_fates = profile.has_fates();
    let fates = profile.fates(keys.len(), |stack| Some(group_of(stack)).filter(|_| has_fates));
    let all = costs.into_iter().zip(caused).zip(fates).map(|((cost, caused), fates)| Line {
        cost,
        gc: caused.gc,
        fates,
    });
    let lines: BTreeMap<(FunctionId, u32), Line> =
        keys.into_iter().zip(all).filter(|(_, line)| !line.is_empty()).collect();
    let (totals, total) = (profile.function_costs(), profile.total_weight());
    let lines_of = |id: FunctionId| lines.range((id, 0)..=(id, u32::MAX));
    let mut functions: Vec<FunctionId> =
        functions.iter().copied().filter(|&id| lines_of(id).next().is_some()).collect();
    functions.sort_by_cached_key(|&id| {
        (std::cmp::Reverse(totals[id.index()].inclusive), profile.label(id))
    });
    for id in functions {
        let (function, whole) = (profile.function(id), totals[id.index()]);
        let [exclusive, inclusive] =
            [whole.exclusive, whole.inclusive].map(|part| percent(part, total));
        let heading = format!(
            "{}  {}  {exclusive:.2}% exclusive, {inclusive:.2}% inclusive",
            profile.label(id),
            origin(function)
        );
        let text = source(function);
        let remark = text.as_ref().err().copied().unwrap_or_default();
        writeln!(
            out,
            "{}",
            style.paint("1", printable(&format!("{heading}  {remark}")).trim_end())
        )?;
        let text = text.unwrap_or_default();
        let text: Vec<&str> = text.lines().collect();
        let mut shown: BTreeMap<u32, Line> =
            lines_of(id).map(|(&(_, line), &cost)| (line, cost)).collect();
        for line in shown
            .keys()
            .copied()
            .chain([function.line])
            .filter(|&line| line > 0)
            .collect::<Vec<u32>>()
        {
            let first = line.saturating_sub(CONTEXT).max(function.line.clamp(1, line));
            for near in first..=line.saturating_add(CONTEXT).min(text.len() as u32) {
                shown.entry(near).or_default();
            }
        }
        let is_used = [
            true,
            true,
            shown.values().any(|line| line.cost.estimated > 0),
            shown.values().any(|line| line.gc > 0),
        ];
        let used = |cells: [String; 4]| -> String {
            cells.into_iter().zip(is_used).filter(|it| it.1).map(|(cell, _)| cell + " ").collect()
        };
        let headings = used(["exclusive", "inclusive", "estimated", "       gc"].map(String::from))
            + if has_fates { fates::HEADINGS } else { "" };
        writeln!(out, "{headings}  line")?;
        let mut previous = None;
        for (line, Line { cost, gc, fates }) in shown {
            if previous.replace(line).is_some_and(|previous| previous > 0 && previous + 1 < line)
                && !text.is_empty()
            {
                writeln!(out, "{:>1$}", "…", headings.len() + 6)?;
            }
            let shares = used([cost.exclusive, cost.inclusive, cost.estimated, gc].map(|part| {
                if cost.inclusive == 0 { " ".repeat(9) } else { style.share(part, total, 9) }
            })) + &if has_fates { fates::cells(&fates) } else { String::new() };
            let (number, code) = match line.checked_sub(1) {
                Some(index) => {
                    (line.to_string(), text.get(index as usize).copied().unwrap_or_default())
                }
                None => ("?".into(), "(the binary gives no line)"),
            };
            let row = format!("{shares}{number:>6}  {}", printable(&code.replace('\t', "    ")));
            let sizes = Some(blocks(profile.blocks(id, line))).filter(|sizes| !sizes.is_empty());
            let sizes =
                sizes.map_or(String::new(), |sizes| style.paint("2", &format!("  ← {sizes}")));
            writeln!(out, "{}{sizes}", row.trim_end())?;
        }
        writeln!(out)?;
    }
    Ok(())
}
