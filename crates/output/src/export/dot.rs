//! The call graph for Graphviz, pruned to the functions that matter.

use std::cmp::Reverse;
use std::io::{self, Write};

use indexmap::IndexSet;
use profile::{FunctionId, NodeId, Profile};
use rustc_hash::FxBuildHasher;

use crate::text::{measured, percent, printable};

/// The graph shows this many functions by exclusive cost, and this many by inclusive cost.
const BY_EXCLUSIVE: usize = 16;
const BY_INCLUSIVE: usize = 24;
/// It shows the heaviest call into each function, and this many more.
const MORE_EDGES: usize = 24;
const SMALLEST_PERCENT: f64 = 0.5;

fn quoted(text: &str) -> String {
    printable(text).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

/// Writes the graph in the DOT language.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let names = profile.shown_names();
    let (costs, total) = (profile.function_costs(), profile.total_weight());
    let mut ids: Vec<FunctionId> = profile
        .function_ids()
        .filter(|id| percent(costs[id.index()].inclusive, total) >= SMALLEST_PERCENT)
        .collect();
    let mut is_shown = vec![false; costs.len()];
    ids.sort_by_key(|id| Reverse(costs[id.index()].exclusive));
    ids.iter().take(BY_EXCLUSIVE).for_each(|id| is_shown[id.index()] = true);
    ids.sort_by_key(|id| Reverse(costs[id.index()].inclusive));
    ids.iter().take(BY_INCLUSIVE).for_each(|id| is_shown[id.index()] = true);
    // An edge is a caller, a callee and whether the call is direct. Index 0 stands for all that is
    // not shown.
    let mut edges: IndexSet<Option<(FunctionId, FunctionId, bool)>, FxBuildHasher> =
        [None].into_iter().collect();
    let mut nearest_shown = vec![NodeId::ROOT; profile.tree.node_count()];
    let mut edge_of = vec![0_u32; profile.tree.node_count()];
    for node in profile.tree.nodes() {
        let (callee, parent) = (profile.frame_at(node).function, profile.tree.parent(node));
        let above = nearest_shown[parent.index()];
        nearest_shown[node.index()] = if is_shown[callee.index()] { node } else { above };
        if is_shown[callee.index()]
            && above != NodeId::ROOT
            && profile.frame_at(above).function != callee
        {
            edge_of[node.index()] = edges
                .insert_full(Some((profile.frame_at(above).function, callee, above == parent)))
                .0 as u32;
        }
    }
    let edge_costs = profile.call_costs(edges.len(), |node| edge_of[node.index()] as usize);
    let mut edges: Vec<_> =
        edges.into_iter().zip(edge_costs).filter_map(|(edge, cost)| Some((edge?, cost))).collect();
    edges.sort_by_key(|(_, cost)| Reverse(cost.inclusive));
    let legend = "inclusive (exclusive) shares; a dotted call goes through functions not shown; a grey one is mostly estimated";
    writeln!(
        out,
        "digraph profile {{\n  label=\"{}\\n{legend}\"; labelloc=t; fontname=Helvetica;",
        quoted(&measured(profile))
    )?;
    writeln!(
        out,
        "  node [shape=box, style=filled, fontname=Helvetica];\n  edge [fontname=Helvetica, fontsize=10];"
    )?;
    for id in ids.into_iter().filter(|id| is_shown[id.index()]) {
        let cost = costs[id.index()];
        let [inclusive, exclusive, estimated] =
            [cost.inclusive, cost.exclusive, cost.estimated].map(|part| percent(part, total));
        let estimated = if cost.estimated > 0 {
            format!("\\n{estimated:.1}% estimated")
        } else {
            String::new()
        };
        let (name, heat) = (quoted(&names[id.index()]), (exclusive / 20.0).min(0.8) + 0.04);
        writeln!(
            out,
            "  f{} [label=\"{name}\\n{inclusive:.1}% ({exclusive:.1}%){estimated}\", fillcolor=\"0.08 {heat:.2} 1\"];",
            id.index()
        )?;
    }
    let (mut has_caller, mut more) = (vec![false; costs.len()], 0..MORE_EDGES);
    for ((caller, callee, is_direct), cost) in edges {
        let share = percent(cost.inclusive, total);
        if cost.inclusive > 0
            && (!std::mem::replace(&mut has_caller[callee.index()], true)
                || share >= SMALLEST_PERCENT && more.next().is_some())
        {
            let style = if is_direct { "solid" } else { "dotted" };
            let colour = if cost.estimated * 2 > cost.inclusive { "grey60" } else { "black" };
            let (from, to, width) = (caller.index(), callee.index(), 1.0 + share / 25.0);
            writeln!(
                out,
                "  f{from} -> f{to} [label=\" {share:.1}%\", penwidth={width:.1}, style={style}, color={colour}];"
            )?;
        }
    }
    writeln!(out, "}}")
}
