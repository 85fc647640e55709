//! The functions of all runs of both builds, each listed once.

use super::identity;
use crate::{Function, FunctionId, Language, Profile};

pub(super) struct Union {
    /// A profile without samples that holds the functions.
    pub(super) functions: Profile,
    /// Each function's name in the old build, if it differs from the new one.
    pub(super) old_names: Vec<Option<String>>,
    /// For each run, the id in `functions` of each of the run's own functions.
    pub(super) of_runs: Vec<Vec<FunctionId>>,
    pub(super) renamed_units: Vec<(String, String)>,
}

impl Union {
    pub(super) fn new(sides: &[Vec<Profile>; 2]) -> Union {
        // The runs of one side come from one build, so their functions match by name.
        let builds = sides.each_ref().map(|runs| {
            let mut build = Profile::default();
            let mut add = |run: &Profile| {
                run.function_ids().map(|id| build.add_function(run.function(id).clone())).collect()
            };
            let of_runs: Vec<Vec<FunctionId>> = runs.iter().map(&mut add).collect();
            (build, of_runs)
        });
        let listed = builds.each_ref().map(|(build, _)| {
            build.function_ids().map(|id| build.function(id)).collect::<Vec<&Function>>()
        });
        let identities = identity::identify(listed.clone());
        let mut members: Vec<[Option<&Function>; 2]> = vec![[None; 2]; identities.count];
        for (side, (functions, numbers)) in listed.iter().zip(&identities.numbers).enumerate() {
            for (function, &number) in functions.iter().zip(numbers) {
                members[number][side].get_or_insert(function);
            }
        }
        let mut functions = Profile::new(sides[1][0].event().clone());
        let (mut ids, mut old_names) = (Vec::new(), Vec::new());
        for [old, new] in members {
            let mut function = new.or(old).cloned().unwrap_or_default();
            let keeps_name = function.language == Language::Ocaml && !function.is_nameless();
            let old_name =
                old.map(|old| old.name.clone()).filter(|name| *name != function.name && keeps_name);
            if !keeps_name {
                function.name = identity::stable_name(&function).0;
            }
            ids.push(functions.add_distinct_function(function));
            old_names.push(old_name);
        }
        let of_side = |((_, of_runs), numbers): (&(Profile, Vec<Vec<FunctionId>>), &Vec<usize>)| -> Vec<Vec<FunctionId>> {
            of_runs.iter().map(|run| run.iter().map(|id| ids[numbers[id.index()]]).collect()).collect()
        };
        let of_runs = builds.iter().zip(&identities.numbers).flat_map(of_side).collect();
        Union { functions, old_names, of_runs, renamed_units: identities.renamed_units }
    }
}
