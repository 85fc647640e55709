//! The rows of each grouping.

use std::hash::Hash;
use std::ops::RangeInclusive;

use indexmap::{IndexMap, IndexSet};
use profile::{Caused, Cost, Frame, Function, FunctionId, Language, NodeId, Profile, Sample};
use rustc_hash::FxBuildHasher;

use super::domains;
use super::request::Grouping;
use super::row::Row;
use crate::text::{position, thread_name};

pub(super) fn all(profile: &Profile, by: Grouping) -> Vec<Row<'_>> {
    let place = |id: FunctionId, line: u32| Some((id, profile.function(id), line));
    match by {
        Grouping::Function => of_frames(
            profile,
            |frame| frame.function,
            |id| (profile.label(id), place(id, profile.function(id).line)),
        ),
        Grouping::Module => {
            let key = |id| (profile.function(id).module(), profile.function(id).program.as_str());
            let keys: IndexSet<_, FxBuildHasher> = profile.function_ids().map(key).collect();
            let is_shared = |module: &str| keys.iter().filter(|key| key.0 == module).count() > 1;
            let name =
                |(module, program): (&str, &str)| match !program.is_empty() && is_shared(module) {
                    true => (format!("{module} [{program}]"), None),
                    false => (module.into(), None),
                };
            of_frames(profile, |frame| key(frame.function), name)
        }
        Grouping::Library => {
            let key = |id| (profile.function(id).library_name(), whose(profile.function(id)));
            let mut rows =
                of_frames(profile, |frame| key(frame.function), |(name, _)| (name.into(), None));
            let keys: IndexSet<_, FxBuildHasher> =
                profile.frames().map(|frame| key(frame.function)).collect();
            rows.iter_mut().zip(keys).for_each(|(row, (_, whose))| row.whose = whose);
            rows
        }
        Grouping::Line => of_frames(
            profile,
            |frame| (frame.function, frame.line),
            |(id, line)| {
                let name = if line > 0 {
                    position(&profile.function(id).file, line)
                } else {
                    profile.label(id)
                };
                (name, place(id, line))
            },
        ),
        Grouping::Category => {
            let categories = profile.categories();
            of_samples(
                profile,
                |sample| categories[sample.stack.index()],
                |sample| categories[sample.stack.index()].name().into(),
            )
        }
        Grouping::Thread => of_samples(
            profile,
            |sample| sample.thread,
            |sample| thread_name(profile.thread(sample.thread)),
        ),
        Grouping::Block => of_blocks(profile),
        Grouping::Domain => domains::rows(profile),
        Grouping::Process => {
            let id = |sample: &Sample| {
                profile.thread(sample.thread).pid.or(profile.thread(sample.thread).tid)
            };
            let command = |sample: &Sample| profile.thread(sample.thread).command.as_str();
            let name = |sample: &Sample| {
                format!(
                    "{} {}",
                    command(sample),
                    id(sample).map_or(String::new(), |id| id.to_string())
                )
                .trim()
                .into()
            };
            of_samples(profile, |sample| id(sample).ok_or(command(sample)), name)
        }
    }
}

/// Whose code the function is, unless it is a marker or its binary is missing.
pub(crate) fn whose(function: &Function) -> Option<&'static str> {
    Some(match function.language {
        _ if function.is_own() => "own",
        Language::Marker | Language::Data => return None,
        _ if function.is_in_missing_binary() => return None,
        _ if function.library_name() == "stdlib" => "standard",
        Language::Ocaml if !function.is_standard() => "third-party",
        Language::Ocaml | Language::Native if function.library.is_empty() => "runtime",
        _ => "system",
    })
}

type Description<'a> = (String, Option<(FunctionId, &'a Function, u32)>);

fn of_frames<'a, K: Copy + Eq + Hash>(
    profile: &'a Profile,
    key: impl Fn(Frame) -> K,
    describe: impl Fn(K) -> Description<'a>,
) -> Vec<Row<'a>> {
    let mut keys: IndexSet<K, FxBuildHasher> = IndexSet::default();
    let groups: Vec<usize> = profile.frames().map(|frame| keys.insert_full(key(frame)).0).collect();
    let group_of = |node: NodeId| groups[profile.tree.label(node).index()];
    let count = keys.len();
    let (costs, caused) =
        rayon::join(|| profile.costs(count, group_of), || profile.caused(count, group_of));
    let fates = profile.has_fates().then(|| profile.fates(count, |stack| Some(group_of(stack))));
    let mut fates = fates.into_iter().flatten();
    let row = |((key, cost), caused)| {
        let (name, place) = describe(key);
        Row { name, place, cost, caused, fates: fates.next(), ..Row::default() }
    };
    keys.into_iter().zip(costs).zip(caused).map(row).collect()
}

/// A group is named after its last sample, since a process takes a new name when it execs.
fn of_samples<'a, K: Eq + Hash>(
    profile: &'a Profile,
    key: impl Fn(&Sample) -> K,
    name: impl Fn(&Sample) -> String,
) -> Vec<Row<'a>> {
    let mut effects = vec![None; profile.samples().len()];
    profile.visit_caused(|index, effect, _| effects[index] = Some(effect));
    let mut groups: IndexMap<K, (u64, Caused, &Sample), FxBuildHasher> = IndexMap::default();
    for (sample, effect) in profile.samples().iter().zip(effects) {
        let (weight, caused, last) =
            groups.entry(key(sample)).or_insert((0, Caused::default(), sample));
        (*weight, *last) = (*weight + sample.weight, sample);
        effect.into_iter().for_each(|effect| caused.add(effect, sample.weight));
    }
    let row = |(weight, caused, last): (u64, Caused, &Sample)| {
        let cost = Cost { exclusive: weight, inclusive: weight, estimated: 0 };
        Row { name: name(last), cost, caused, ..Row::default() }
    };
    groups.into_values().map(row).collect()
}

fn of_blocks(profile: &Profile) -> Vec<Row<'_>> {
    let mut sums: IndexMap<_, (u64, u64), FxBuildHasher> = IndexMap::default();
    for sample in profile.samples() {
        let sum =
            sums.entry((profile.frame_at(sample.stack).function, sample.size_class())).or_default();
        *sum = (sum.0 + sample.weight, sum.1 + sample.count);
    }
    let row =
        |((id, sizes), (bytes, count)): ((FunctionId, RangeInclusive<u64>), (u64, u64))| Row {
            name: profile.label(id),
            cost: Cost { exclusive: bytes, inclusive: bytes, estimated: 0 },
            blocks: Some((count, sizes.into_inner().into())),
            ..Row::default()
        };
    sums.into_iter().map(row).collect()
}
