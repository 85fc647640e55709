//! Source lines with their cost.

use std::collections::BTreeMap;
use std::io::{self, Write};

use indexmap::IndexSet;
use profile::{Cost, FunctionId, Profile};

use crate::report::Style;
use crate::text::{origin, percent, printable};

/// Lines shown on either side of one that has a cost.
const CONTEXT: u32 = 3;

/// Writes each function's lines, the costliest function first. `source` gives a file's text.
pub fn write(
    profile: &Profile,
    functions: &[FunctionId],
    mut source: impl FnMut(&str) -> Option<String>,
    style: Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut keys: IndexSet<(FunctionId, u32)> = IndexSet::new();
    let groups: Vec<usize> =
        profile.frames().map(|frame| keys.insert_full((frame.function, frame.line)).0).collect();
    let costs = profile.costs(keys.len(), |node| groups[profile.tree.label(node).index()]);
    let lines: BTreeMap<(FunctionId, u32), Cost> =
        keys.into_iter().zip(costs).filter(|(_, cost)| cost.inclusive > 0).collect();
    let (totals, total) = (profile.function_costs(), profile.total_weight());
    let mut functions: Vec<FunctionId> =
        functions.iter().copied().filter(|id| totals[id.index()].inclusive > 0).collect();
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
        writeln!(
            out,
            "{}\nexclusive inclusive estimated   line",
            style.paint("1", &printable(&heading))
        )?;
        let text = Some(&function.file)
            .filter(|file| !file.is_empty())
            .and_then(|file| source(file))
            .unwrap_or_default();
        let text: Vec<&str> = text.lines().collect();
        let mut shown: BTreeMap<u32, Cost> =
            lines.range((id, 0)..=(id, u32::MAX)).map(|(&(_, line), &cost)| (line, cost)).collect();
        for line in shown
            .keys()
            .copied()
            .chain([function.line])
            .filter(|&line| line > 0)
            .collect::<Vec<u32>>()
        {
            let first = line.saturating_sub(CONTEXT).max(function.line.clamp(1, line));
            (first..=line.saturating_add(CONTEXT).min(text.len() as u32))
                .for_each(|near| _ = shown.entry(near).or_default());
        }
        let mut previous = None;
        for (line, cost) in shown {
            if previous.replace(line).is_some_and(|previous| previous > 0 && previous + 1 < line)
                && !text.is_empty()
            {
                writeln!(out, "{:>36}", "…")?;
            }
            let [exclusive, inclusive, estimated] =
                [cost.exclusive, cost.inclusive, cost.estimated].map(|part| {
                    if cost.inclusive == 0 { " ".repeat(9) } else { style.share(part, total, 9) }
                });
            let (number, code) = match line.checked_sub(1) {
                Some(index) => {
                    (line.to_string(), text.get(index as usize).copied().unwrap_or_default())
                }
                None => ("?".into(), "(the binary gives no line)"),
            };
            let row = format!(
                "{exclusive} {inclusive} {estimated} {number:>6}  {}",
                printable(&code.replace('\t', "    "))
            );
            writeln!(out, "{}", row.trim_end())?;
        }
        writeln!(out)?;
    }
    Ok(())
}
