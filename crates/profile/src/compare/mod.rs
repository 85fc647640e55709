//! Comparing the runs of two builds.

mod causes;
mod identity;
mod noise;
mod runs;
mod union;

use binary::runtime_names::{is_c_call, is_runtime};
pub use causes::Cause;
pub use noise::{Change, MAX_RUNS, Verdict};
use noise::{NoiseModel, Sum, alpha};
use rayon::prelude::*;
use union::Union;

use crate::{
    Category, Cost, Event, Frame, FrameId, FunctionId, Language, Profile, Sample, Shares, Thread,
};

/// Inclusive costs are comparable if the sides' shares of observed, estimated and unknown stacks
/// differ by at most this many percentage points.
const ALIKE_POINTS: f64 = 10.0;
/// The total weight of [`Comparison::overlay`]. It is large so that rounding loses next to nothing.
const OVERLAY_WEIGHT: f64 = 1e15;

/// What one side consists of.
#[derive(Clone, Copy, Debug, Default)]
pub struct Side {
    /// The number of runs.
    pub runs: usize,
    /// The number of samples in all runs.
    pub samples: u64,
    /// The samples' weight, split by how well their stacks are known.
    pub shares: Shares,
}

/// A function on both sides.
#[derive(Clone, Debug)]
pub struct Compared {
    /// Its id in [`Comparison::functions`], which has the new build's name for it if there is one.
    pub id: FunctionId,
    /// Its name in the old build, if that differs.
    pub old_name: Option<String>,
    /// The change in its own cost.
    pub exclusive: Change,
    /// The change in its cost together with its callees'.
    pub inclusive: Change,
}

impl Compared {
    /// Whether only the new side has samples of it, and too many for that to be chance.
    pub fn is_new(&self) -> bool {
        self.inclusive.before == 0.0 && self.inclusive.verdict() == Verdict::Grew
    }

    /// Whether only the old side has samples of it, and too many for that to be chance.
    pub fn has_vanished(&self) -> bool {
        self.inclusive.after == 0.0 && self.inclusive.verdict() == Verdict::Shrank
    }
}

/// A cost that grew by more than `--fail-above` allows.
#[derive(Clone, Debug)]
pub struct Regression {
    /// The function, or `None` for the whole program.
    pub function: Option<FunctionId>,
    /// The growth as a percentage of the old total.
    pub percent: f64,
}

/// The comparison cannot see a growth as small as `--fail-above` asks for.
#[derive(Clone, Copy, Debug)]
pub struct Inconclusive {
    /// The margin as a percentage of the old total.
    pub margin_percent: f64,
    /// How many runs a side would be enough, unless that is more than [`MAX_RUNS`].
    pub runs_needed: Option<usize>,
}

/// Two builds side by side.
#[derive(Debug)]
pub struct Comparison {
    /// The old side and the new.
    pub sides: [Side; 2],
    /// Whether costs are percentages of their run. The whole program's cost is always absolute.
    pub compares_shares: bool,
    /// The whole program's cost.
    pub whole: Change,
    /// The event, and the functions of both sides. It has no samples.
    pub functions: Profile,
    /// The sampled functions, with the largest change of exclusive cost first.
    pub compared: Vec<Compared>,
    /// The sampled categories, with the largest change first.
    pub categories: Vec<(Category, Change)>,
    /// The old and the new name of each OCaml unit that was taken to be renamed.
    pub renamed_units: Vec<(String, String)>,
    /// Each run, with the id in `functions` of each of the run's own functions.
    runs: Vec<(Profile, Vec<FunctionId>)>,
    noise: NoiseModel,
}

impl Comparison {
    /// Compares the runs of the old side with those of the new. Neither is empty, and their events are alike.
    pub fn new(sides: [Vec<Profile>; 2], compares_shares: bool) -> Comparison {
        let noise = NoiseModel::new(&sides, compares_shares);
        let totals: Vec<f64> =
            sides.iter().flatten().map(|run| run.total_weight() as f64).collect();
        let whole =
            NoiseModel::new(&sides, false).changes(1, |_, run| totals[run], alpha::WHOLE)[0];
        let mut union = Union::new(&sides);
        let summaries = sides.each_ref().map(|runs| Side::new(runs));
        let runs: Vec<(Profile, Vec<FunctionId>)> =
            sides.into_iter().flatten().zip(union.of_runs).collect();
        let count = union.functions.function_ids().len();
        let weigh = |(run, ids): &(Profile, Vec<FunctionId>)| {
            let groups: Vec<usize> =
                run.frames().map(|frame| ids[frame.function.index()].index()).collect();
            let costs = |samples: &[Sample]| {
                run.costs_in(samples, count, |node| groups[run.tree.label(node).index()], |it| it)
            };
            let squares =
                noise::squared(run).map(|(samples, heaviest)| (costs(&samples), heaviest));
            ((costs(run.samples()), squares), run.weight_by_category())
        };
        let (costs, by_category): (Vec<_>, Vec<_>) = runs.par_iter().map(weigh).unzip();
        let changes = |part: fn(&Cost) -> u64, alpha| {
            let sum = |id: usize, run: usize| {
                let (costs, squares) = &costs[run];
                let weight = part(&costs[id]) as f64;
                let typical = |(squares, heaviest): &(Vec<Cost>, f64)| {
                    heaviest * part(&squares[id]) as f64 / weight.max(1.0)
                };
                Sum { weight, sample_weight: squares.as_ref().map(typical) }
            };
            noise.changes(count, sum, alpha)
        };
        let exclusive = changes(|cost| cost.exclusive, alpha::EXCLUSIVE);
        let inclusive = changes(|cost| cost.inclusive, alpha::INCLUSIVE);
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
        let changes = noise.changes(
            Category::ALL.len(),
            |category, run| by_category[run][category] as f64,
            alpha::CATEGORIES,
        );
        let mut categories: Vec<(Category, Change)> = Category::ALL
            .into_iter()
            .zip(changes)
            .filter(|&(_, change)| is_sampled(change) && !union.functions.event().is_snapshot())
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
            noise,
        }
    }

    /// What was measured.
    pub fn event(&self) -> &Event {
        self.functions.event()
    }

    /// Why some snapshot's figures are not exact, if that is so.
    pub fn approximate(&self) -> Option<&str> {
        self.runs
            .iter()
            .flat_map(|(profile, _)| &profile.runs)
            .find_map(|run| run.approximate.as_deref())
    }

    /// Whether the margins rest on nothing but a guess at how many samples the weights stand for.
    pub fn are_margins_guessed(&self) -> bool {
        self.runs.len() == 2 && self.runs.iter().any(|(run, _)| noise::guesses_sample_weight(run))
    }

    /// A cost, or a change of one, as a percentage of the old total.
    pub fn percent_of_old(&self, cost: f64) -> f64 {
        if self.compares_shares { cost } else { 100.0 * cost / self.whole.before }
    }

    /// Whether both sides know their callers about equally well, so that inclusive costs are comparable.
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
                && !is_runtime(&function(f).name)
        });
        let with_callees = callers.filter_map(|f| Some((Some(f.id), growth(f.inclusive)?)));
        let all = whole.map(|percent| (None, percent)).into_iter().chain(own).chain(with_callees);
        all.map(|(function, percent)| Regression { function, percent }).collect()
    }

    /// Says so if the margin is wider than `limit` percent of the old total. That is the whole program's
    /// margin, or where shares are compared, the widest of a function's own cost.
    pub fn inconclusive(&self, limit: f64) -> Option<Inconclusive> {
        let widest =
            self.compared.iter().max_by(|a, b| a.exclusive.margin.total_cmp(&b.exclusive.margin));
        let function = widest.filter(|_| self.compares_shares);
        let change = function.map_or(self.whole, |function| function.exclusive);
        let margin_percent = self.percent_of_old(change.margin);
        let weight = |(run, ids): &(Profile, Vec<FunctionId>)| {
            let is_counted = |sample: &&Sample| {
                let leaf = run.frame_at(run.exclusive_node(sample.stack)).function;
                function.is_none_or(|function| ids[leaf.index()] == function.id)
            };
            run.samples().iter().filter(is_counted).map(|sample| sample.weight as f64).sum()
        };
        let runs_needed = || {
            let weights: Vec<f64> = self.runs.iter().map(weight).collect();
            let alpha = function.map_or(alpha::WHOLE, |_| {
                alpha::EXCLUSIVE * (change.before + change.after) / 200.0
            });
            self.noise.runs_for(&weights, alpha, change.margin * limit / margin_percent)
        };
        (margin_percent > limit)
            .then(|| Inconclusive { margin_percent, runs_needed: runs_needed() })
    }

    fn overlay_scale(&self, run: usize) -> f64 {
        let both = if self.compares_shares { 200.0 } else { self.whole.before + self.whole.after };
        self.noise.scale(run) * OVERLAY_WEIGHT / both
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
        // OCaml 4 jumps through this stub and OCaml 5 calls through it, so the two would share no path.
        overlay.hide(|id| is_c_call(&self.functions.function(id).name));
        overlay
    }

    /// The changes of some paths of the overlay. `weights` has each path's weight in each run.
    pub fn path_changes(&self, weights: &[&[u64]]) -> Vec<Change> {
        let weight = |path: usize, run: usize| {
            weights[path].get(run).map_or(0.0, |&weight| weight as f64 / self.overlay_scale(run))
        };
        self.noise.changes(
            weights.len(),
            weight,
            alpha::WHOLE + alpha::EXCLUSIVE + alpha::INCLUSIVE + alpha::CATEGORIES,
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
