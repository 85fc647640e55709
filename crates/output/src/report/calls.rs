//! The callers and callees of chosen functions.

use std::cmp::Reverse;
use std::hash::Hash;

use binary::runtime_names::is_c_call;
use indexmap::IndexSet;
use profile::{Category, Frame, Function, FunctionId, NodeId, Profile, Work};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::row::{Calls, Neighbour, Row};
use crate::text::position;

/// The weight, and its estimated part, of each call for which `key` gives a key.
fn weigh<K: Copy + Eq + Hash>(
    profile: &Profile,
    key: impl Fn(Frame, FunctionId) -> Option<K>,
) -> Vec<(K, u64, u64)> {
    let mut keys: IndexSet<Option<K>, FxBuildHasher> = [None].into_iter().collect();
    let mut group_of = vec![0_u32; profile.tree.node_count()];
    for node in profile.tree.nodes().filter(|&node| profile.tree.parent(node) != NodeId::ROOT) {
        if let Some(key) =
            key(profile.frame_at(profile.tree.parent(node)), profile.frame_at(node).function)
        {
            group_of[node.index()] = keys.insert_full(Some(key)).0 as u32;
        }
    }
    let costs = profile.call_costs(keys.len(), |node| group_of[node.index()] as usize);
    let weighed = keys.into_iter().zip(costs).filter(|(_, cost)| cost.inclusive > 0);
    weighed.filter_map(|(key, cost)| Some((key?, cost.inclusive, cost.estimated))).collect()
}

/// Whether all calls of some kind go through the function, so that it tells nothing as a caller.
pub(crate) fn is_stub(function: &Function, work: Work) -> bool {
    work.category() == Category::Stubs || is_c_call(&function.name)
}

pub(super) fn add_to(rows: &mut [Row<'_>], profile: &Profile) {
    let mut calls: FxHashMap<FunctionId, Calls> =
        rows.iter().filter_map(|row| Some((row.place?.0, Calls::default()))).collect();
    let is_wanted: Vec<bool> = profile.function_ids().map(|id| calls.contains_key(&id)).collect();
    let work = profile.work_of_functions();
    let mut without_stubs = profile.clone();
    without_stubs
        .hide(|id| is_stub(profile.function(id), work[id.index()]) && !is_wanted[id.index()]);
    let profile = &without_stubs;
    let pair = |caller: Frame, callee: FunctionId| {
        (is_wanted[caller.function.index()] || is_wanted[callee.index()])
            .then_some((caller.function, callee))
    };
    let (mut pairs, mut lines) = rayon::join(
        || weigh(profile, pair),
        || weigh(profile, |caller, callee| Some((pair(caller, callee)?, caller.line))),
    );
    lines.sort_by_key(|&((_, line), weight, _)| (Reverse(weight), line));
    let mut sites: FxHashMap<(FunctionId, FunctionId), Vec<(String, u64)>> = FxHashMap::default();
    for ((pair, line), weight, _) in lines.into_iter().filter(|((_, line), ..)| *line > 0) {
        sites
            .entry(pair)
            .or_default()
            .push((position(&profile.function(pair.0).file, line), weight));
    }
    pairs.sort_by_cached_key(|&((caller, callee), weight, _)| {
        (Reverse(weight), profile.label(caller), profile.label(callee))
    });
    for ((caller, callee), weight, estimated) in pairs {
        let neighbour = |id| Neighbour {
            id,
            name: profile.label(id),
            weight,
            estimated,
            sites: sites.get(&(caller, callee)).cloned().unwrap_or_default(),
        };
        if let Some(calls) = calls.get_mut(&callee) {
            calls.callers.push(neighbour(caller));
        }
        if let Some(calls) = calls.get_mut(&caller) {
            calls.callees.push(neighbour(callee));
        }
    }
    rows.iter_mut().for_each(|row| row.calls = row.place.and_then(|(id, ..)| calls.remove(&id)));
}
