//! The call tree as text.

use std::cmp::Reverse;
use std::io::{self, Write};

use profile::{Category, Estimated, FunctionId, NodeId, Profile, Step, Tree};
use rustc_hash::FxHashMap;

use super::style::Style;
use super::text::write_run;
use crate::text::{origin, printable};

/// A call is shown if it has this part of the tree's weight.
const SMALLEST_CALL_DIVISOR: u64 = 100;
/// A longer chain of lone callers is shortened.
const WHOLE_CHAIN: usize = 4;

struct CallTree<'a> {
    profile: &'a Profile,
    names: Vec<String>,
    paths: Tree<Step>,
    inclusive: Vec<u64>,
    exclusive: Vec<u64>,
    estimated: Vec<u64>,
    /// Each node's children that are shown, the heaviest first.
    children: FxHashMap<NodeId, Vec<NodeId>>,
    least: u64,
}

/// A line's indentation, and its node, or else how many lone callers it stands for.
type Line = (String, Result<NodeId, usize>);

/// Writes the call tree, from the `roots` if there are some, in at most `limit` calls. Recursion is
/// folded, and stubs are left out.
pub fn write_tree(
    profile: &Profile,
    roots: Option<&[FunctionId]>,
    limit: Option<usize>,
    style: Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    write_run(profile, style, out)?;
    let (total, names, work) =
        (profile.total_weight(), profile.shown_names(), profile.work_of_functions());
    let mut shaped = profile.clone();
    if let Some(roots) = roots {
        shaped.root_at(roots);
    }
    let is_root = |id: FunctionId| roots.is_some_and(|roots| roots.contains(&id));
    shaped.hide(|id| work[id.index()].category() == Category::Stubs && !is_root(id));
    shaped.fold_recursion();
    let tree = CallTree::new(&shaped, names, limit);
    let lines = tree.lines();
    let nodes = || lines.iter().filter_map(|(_, node)| node.ok());
    let has_estimates = nodes().any(|node| tree.estimated[node.index()] > 0);
    let numbers = format!("inclusive exclusive {} ", if has_estimates { "estimated " } else { "" });
    writeln!(out, "{}", style.paint("1", &format!("{numbers}call tree")))?;
    for (indent, node) in &lines {
        let node = match *node {
            Ok(node) => node,
            Err(count) => {
                writeln!(out, "{:1$}{indent}… {count} more lone callers", "", numbers.len())?;
                continue;
            }
        };
        let columns = [&tree.inclusive, &tree.exclusive, &tree.estimated];
        for weights in columns.into_iter().take(2 + usize::from(has_estimates)) {
            write!(out, "{} ", style.share(weights[node.index()], total, 9))?;
        }
        let (name, source) = tree.describe(node);
        let (used, width) =
            (numbers.len() + indent.chars().count(), printable(name).chars().count());
        writeln!(out, " {indent}{}", style.name_and_note(used, name, width, &source))?;
    }
    let cut = crate::text::percent(tree.least, total);
    writeln!(out, "\nCalls below {cut:.2}% are left out, and recursion is folded.")
}

impl<'a> CallTree<'a> {
    fn new(profile: &'a Profile, names: Vec<String>, limit: Option<usize>) -> CallTree<'a> {
        let paths =
            profile.paths_without(profile.samples(), profile.only_command().is_some(), |_| false);
        let mut sums: FxHashMap<(NodeId, Estimated), u64> = FxHashMap::default();
        for (sample, &path) in profile.samples().iter().zip(&paths.of_sample) {
            *sums.entry((path, sample.estimated)).or_default() += sample.weight;
        }
        let paths = paths.tree;
        let [mut exclusive, mut estimated] = [(); 2].map(|()| vec![0; paths.node_count()]);
        for ((path, range), weight) in sums {
            exclusive[path.index()] += weight;
            let estimates =
                paths.ancestry(path).take(range.end as usize).skip(range.start as usize);
            let calls = estimates.filter(|&node| !matches!(paths.label(node), Step::Command(_)));
            calls.for_each(|node| estimated[node.index()] += weight);
        }
        let mut inclusive = exclusive.clone();
        paths.sum_subtrees(&mut inclusive);
        let mut shown: Vec<NodeId> = paths.nodes().collect();
        let mut least = inclusive[NodeId::ROOT.index()].div_ceil(SMALLEST_CALL_DIVISOR).max(1);
        shown.retain(|node| inclusive[node.index()] >= least);
        // A parent has the lower number, so it stays before a child of the same weight.
        shown.sort_by_key(|&node| (Reverse(inclusive[node.index()]), node));
        if let Some(limit) = limit.filter(|&limit| limit < shown.len()) {
            least = inclusive[shown[limit - 1].index()];
            shown.truncate(limit);
        }
        let mut children: FxHashMap<NodeId, Vec<NodeId>> = FxHashMap::default();
        shown
            .into_iter()
            .for_each(|node| children.entry(paths.parent(node)).or_default().push(node));
        CallTree { profile, names, paths, inclusive, exclusive, estimated, children, least }
    }

    fn function(&self, node: NodeId) -> Option<FunctionId> {
        self.paths.label(node).function()
    }

    fn describe(&self, node: NodeId) -> (&str, String) {
        match (self.paths.label(node), self.function(node)) {
            (_, Some(id)) => (&self.names[id.index()], origin(self.profile.function(id))),
            (Step::Command(id), _) => (&self.profile.thread(id).command, String::new()),
            _ => ("", String::new()),
        }
    }

    fn children(&self, node: NodeId) -> &[NodeId] {
        self.children.get(&node).map_or(&[], Vec::as_slice)
    }

    /// The node, and on for as long as each has one child that is shown.
    fn chain(&self, node: NodeId) -> Vec<NodeId> {
        let only_child =
            |&node: &NodeId| <[NodeId; 1]>::try_from(self.children(node)).ok().map(|[it]| it);
        std::iter::successors(Some(node), only_child).collect()
    }

    /// A chain is not indented. Of a long one, these stay: its ends, the user's innermost function, and
    /// each that keeps a part of the weight for itself or for calls that are not shown.
    fn lines(&self) -> Vec<Line> {
        let mut lines: Vec<Line> = Vec::new();
        let roots = self.children(NodeId::ROOT).iter().rev();
        let mut waiting: Vec<_> = roots.map(|&node| (node, String::new(), String::new())).collect();
        while let Some((first, branch, indent)) = waiting.pop() {
            let chain = self.chain(first);
            let is_own = |&node: &NodeId| {
                self.function(node).is_some_and(|id| self.profile.function(id).is_own())
            };
            let own = chain.iter().rposition(is_own);
            let weight = |at: usize| self.inclusive[chain[at].index()];
            let is_kept = |at: usize| {
                chain.len() <= WHOLE_CHAIN
                    || [Some(0), own, Some(chain.len() - 1)].contains(&Some(at))
                    || weight(at) - weight(at + 1) >= self.least
            };
            let places: Vec<usize> = (0..chain.len()).collect();
            for run in places.chunk_by(|&a, &b| !is_kept(a) && !is_kept(b)) {
                let start = if run[0] == 0 { &branch } else { &indent };
                lines.push((
                    start.clone(),
                    if let [at] = *run { Ok(chain[at]) } else { Err(run.len()) },
                ));
            }
            for (place, &child) in self.children(chain[chain.len() - 1]).iter().rev().enumerate() {
                let (branch, rest) = if place == 0 { ("└ ", "  ") } else { ("├ ", "│ ") };
                waiting.push((child, format!("{indent}{branch}"), format!("{indent}{rest}")));
            }
        }
        lines
    }
}
