//! Comparing the runs of two builds.

mod identity;
mod noise;

pub use noise::{Change, Verdict};
use noise::{Judge, risk};
use rayon::prelude::*;

use crate::{
    Category, Cost, Event, Frame, FrameId, Function, FunctionId, Language, Profile, Sample, Shares,
    Thread,
};

/// Sides whose observed, estimated or unknown stacks differ by more points are not alike.
const ALIKE_POINTS: f64 = 10.0;
/// Weights in the overlay are whole numbers, of which both sides together have about this many.
const OVERLAY_WEIGHT: f64 = 1e15;

/// What one side consists of.
#[derive(Clone, Copy, Debug, Default)]
pub struct Side {
    /// How many runs.
    pub runs: usize,
    /// The samples of all runs.
    pub samples: u64,
    /// Their weight, by how well their stacks are known.
    pub shares: Shares,
}

/// A function on both sides.
#[derive(Clone, Debug)]
pub struct Compared {
    /// In [`Comparison::functions`], as the new build has it if it does.
    pub id: FunctionId,
    /// Its name in the old build, if that is another.
    pub old_name: Option<String>,
    /// Its own cost.
    pub exclusive: Change,
    /// With its callees.
    pub inclusive: Change,
}

impl Compared {
    /// Whether the old side has no sample of it, and that is no accident of sampling.
    pub fn is_new(&self) -> bool {
        self.inclusive.before == 0.0 && self.inclusive.verdict() == Verdict::Grew
    }

    /// The same of the new side.
    pub fn has_vanished(&self) -> bool {
        self.inclusive.after == 0.0 && self.inclusive.verdict() == Verdict::Shrank
    }
}

/// Something that grew past the gate's limit.
#[derive(Clone, Debug)]
pub struct Regression {
    /// `None` for the whole program.
    pub function: Option<FunctionId>,
    /// By what percentage of the old total.
    pub percent: f64,
}

/// Two builds side by side.
#[derive(Debug)]
pub struct Comparison {
    /// The old side and the new.
    pub sides: [Side; 2],
    /// Whether costs are percentages of their run. The whole program's never is.
    pub compares_shares: bool,
    /// The whole program's cost.
    pub whole: Change,
    /// The event, and the functions of both sides. It has no samples.
    pub functions: Profile,
    /// The largest change of exclusive cost first.
    pub compared: Vec<Compared>,
    /// In the same order.
    pub categories: Vec<(Category, Change)>,
    /// The old and the new name of each OCaml unit that was taken to be renamed.
    pub renamed_units: Vec<(String, String)>,
    /// Each with the function in `functions` that each of its own is.
    runs: Vec<(Profile, Vec<FunctionId>)>,
    judge: Judge,
}

impl Comparison {
    /// Compares the runs of the old side with those of the new. Neither is empty, and their events are alike.
    pub fn new(sides: [Vec<Profile>; 2], compares_shares: bool) -> Comparison {
        let judge = Judge::new(&sides, compares_shares);
        let totals: Vec<f64> =
            sides.iter().flatten().map(|run| run.total_weight() as f64).collect();
        let whole = Judge::new(&sides, false).family(1, |_, run| totals[run], risk::WHOLE)[0];
        let mut union = Union::new(&sides);
        let summaries = sides.each_ref().map(|runs| Side::new(runs));
        let runs: Vec<(Profile, Vec<FunctionId>)> =
            sides.into_iter().flatten().zip(union.of_runs).collect();
        let count = union.functions.function_ids().len();
        let weigh = |(run, ids): &(Profile, Vec<FunctionId>)| {
            let groups: Vec<usize> =
                run.frames().map(|frame| ids[frame.function.index()].index()).collect();
            (
                run.costs(count, |node| groups[run.tree.label(node).index()]),
                run.weight_by_category(),
            )
        };
        let (costs, by_category): (Vec<Vec<Cost>>, Vec<_>) = runs.par_iter().map(weigh).unzip();
        let exclusive =
            judge.family(count, |id, run| costs[run][id].exclusive as f64, risk::EXCLUSIVE);
        let inclusive =
            judge.family(count, |id, run| costs[run][id].inclusive as f64, risk::INCLUSIVE);
        let compare = |id: FunctionId| Compared {
            id,
            old_name: union.old_names[id.index()].take(),
            exclusive: exclusive[id.index()],
            inclusive: inclusive[id.index()],
        };
        let is_sampled = |change: Change| change.before + change.after > 0.0;
        let mut compared: Vec<Compared> = union
            .functions
            .function_ids()
            .map(compare)
            .filter(|f| is_sampled(f.inclusive))
            .collect();
        let larger = |a: Change, b: Change| b.delta().abs().total_cmp(&a.delta().abs());
        let name = |function: &Compared| &union.functions.function(function.id).name;
        compared.sort_by(|a, b| {
            larger(a.exclusive, b.exclusive)
                .then(larger(a.inclusive, b.inclusive))
                .then_with(|| name(a).cmp(name(b)))
        });
        let changes = judge.family(
            Category::ALL.len(),
            |category, run| by_category[run][category] as f64,
            risk::CATEGORIES,
        );
        let mut categories: Vec<(Category, Change)> = Category::ALL
            .into_iter()
            .zip(changes)
            .filter(|&(_, change)| is_sampled(change))
            .collect();
        categories.sort_by(|a, b| larger(a.1, b.1));
        let Union { functions, renamed_units, .. } = union;
        Comparison {
            sides: summaries,
            compares_shares,
            whole,
            functions,
            compared,
            categories,
            renamed_units,
            runs,
            judge,
        }
    }

    /// What was measured.
    pub fn event(&self) -> &Event {
        self.functions.event()
    }

    /// A cost, or a change of one, as a percentage of the old total.
    pub fn percent_of_old(&self, cost: f64) -> f64 {
        if self.compares_shares { cost } else { 100.0 * cost / self.whole.before }
    }

    /// Whether both sides know their callers about as well, so that inclusive costs compare.
    pub fn has_like_evidence(&self) -> bool {
        let [old, new] = self.sides.map(|side| side.shares.percentages());
        old.iter().zip(new).all(|(old, new)| (old - new).abs() <= ALIKE_POINTS)
    }

    /// What has grown beyond noise and by more than `limit` percent of the old total: the whole
    /// program, then functions by their own cost, then by their inclusive cost.
    pub fn regressions(&self, limit: f64) -> Vec<Regression> {
        let growth = |change: Change| {
            Some(self.percent_of_old(change.delta()))
                .filter(|&percent| change.verdict() == Verdict::Grew && percent > limit)
        };
        let whole = growth(self.whole).filter(|_| !self.compares_shares);
        let function = |compared: &Compared| self.functions.function(compared.id);
        let has_c_grown = self
            .categories
            .iter()
            .any(|&(category, change)| category != Category::Ocaml && growth(change).is_some());
        // Another compiler's runtime does the same work under other names.
        let is_renamed = |f: &Compared| {
            function(f).language == Language::Native && f.inclusive.before == 0.0 && !has_c_grown
        };
        let code = || {
            self.compared
                .iter()
                .filter(|f| function(f).language != Language::Marker && !is_renamed(f))
        };
        let own = code().filter_map(|f| Some((Some(f.id), growth(f.exclusive)?)));
        let callers = code().filter(|f| {
            self.has_like_evidence()
                && growth(f.exclusive).is_none()
                && !function(f).name.starts_with("caml_")
        });
        let with_callees = callers.filter_map(|f| Some((Some(f.id), growth(f.inclusive)?)));
        let all = whole.map(|percent| (None, percent)).into_iter().chain(own).chain(with_callees);
        all.map(|(function, percent)| Regression { function, percent }).collect()
    }

    fn overlay_scale(&self, run: usize) -> f64 {
        let both = if self.compares_shares { 200.0 } else { self.whole.before + self.whole.after };
        self.judge.scale(run) * OVERLAY_WEIGHT / both
    }

    /// The stacks of all runs in one profile, in which a run is a thread, and a path weighs in
    /// proportion to the mean of its costs before and after.
    pub fn overlay(&self) -> Profile {
        let mut overlay = self.functions.clone();
        for (index, (run, ids)) in self.runs.iter().enumerate() {
            let thread =
                overlay.add_thread(Thread { tid: Some(index as u32), ..Thread::default() });
            let frames = run
                .frames()
                .map(|frame| Frame { function: ids[frame.function.index()], ..Frame::default() });
            let frames: Vec<FrameId> = frames.map(|frame| overlay.add_frame(frame)).collect();
            let scale = self.overlay_scale(index);
            overlay.add_samples(run, &frames, |sample| Sample {
                thread,
                weight: (sample.weight as f64 * scale).round() as u64,
                ..sample
            });
        }
        // OCaml 4 jumps through this stub and OCaml 5 calls through it, which would part their paths.
        overlay.hide(|id| self.functions.function(id).name.starts_with("caml_c_call"));
        overlay
    }

    /// The changes of some paths of the overlay, given the weight that each has in each run there.
    pub fn judge_paths(&self, weights: &[Vec<u64>]) -> Vec<Change> {
        let weight = |path: usize, run: usize| {
            weights[path].get(run).map_or(0.0, |&weight| weight as f64 / self.overlay_scale(run))
        };
        self.judge.family(
            weights.len(),
            weight,
            risk::WHOLE + risk::EXCLUSIVE + risk::INCLUSIVE + risk::CATEGORIES,
        )
    }
}

impl Side {
    fn new(runs: &[Profile]) -> Side {
        let mut side = Side { runs: runs.len(), ..Side::default() };
        for run in runs {
            side.samples += run.sample_count();
            side.shares += run.shares();
        }
        side
    }
}

/// The functions of all runs, each once.
struct Union {
    functions: Profile,
    old_names: Vec<Option<String>>,
    of_runs: Vec<Vec<FunctionId>>,
    renamed_units: Vec<(String, String)>,
}

impl Union {
    fn new(sides: &[Vec<Profile>; 2]) -> Union {
        // The runs of a side are of one build, in which a name is enough.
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
            functions
                .iter()
                .zip(numbers)
                .for_each(|(function, &number)| _ = members[number][side].get_or_insert(function));
        }
        let mut functions = Profile::new(sides[1][0].event().clone());
        let (mut ids, mut old_names) = (Vec::new(), Vec::new());
        for [old, new] in members {
            let mut function = new.or(old).cloned().unwrap_or_default();
            let old_name = old
                .map(|old| old.name.clone())
                .filter(|name| *name != function.name && function.language == Language::Ocaml);
            if function.language != Language::Ocaml {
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
