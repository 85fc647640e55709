//! What a reader of a comparison must know, because its sides differ in more than their code.

use output::text::{amount, duration, evidence};
use profile::compare::Comparison;
use profile::{Event, Exit, Measure, Profile, Unit};

use super::{Run, Sides};
use crate::arguments::Diff;
use crate::intervals;

/// Says so if only one side was recorded with `--awaits`.
pub(super) fn unlike_waiters(sides: &Sides<Profile>) -> Option<String> {
    let [old, new] = sides
        .each_ref()
        .map(|runs| runs.iter().any(|run| run.under_lwt().is_some_and(|it| it.followed > 0)));
    (old != new).then(|| {
        "only one side has the frames of --awaits, so its stacks differ for that reason alone, and no cause is named; record both sides the same way".to_owned()
    })
}

pub(super) fn of(comparison: &Comparison) -> Vec<String> {
    let [old, new] = comparison.sides.map(|side| evidence(side.shares));
    let unlike = (!comparison.has_like_evidence()).then(|| {
        format!(
            "the old stacks are {old}, and the new ones {new}. Inclusive costs may differ for that reason alone, so the gate ignores them; record both sides the same way"
        )
    });
    let renamed = comparison.renamed_units.iter().map(|(old, new)| {
        format!("module {new} is taken to be the old {old}, whose functions it has")
    });
    let waits = (comparison.waits_longer() && *comparison.event() != Event::wall()).then(|| {
        "elapsed time grew and processor time did not, so the new build waits longer, which these samples do not show".into()
    });
    let [old_exits, new_exits] = comparison.exits();
    let have_failed = old_exits == new_exits && old_exits.iter().any(|&it| it != Exit::Status(0));
    let failed =
        have_failed.then(|| "runs failed on both sides, so they may have done little".into());
    let approximate =
        comparison.approximate().map(|why| format!("the figures are approximate: {why}"));
    let guessed = comparison.are_margins_guessed().then(|| {
        "folded stacks do not say how many samples their weights stand for, so the margins are a guess; compare saved profiles, or several runs a side".into()
    });
    [failed, approximate, guessed, waits, unlike].into_iter().flatten().chain(renamed).collect()
}

/// Says so if the runs are intervals of `record --every`, and their costs differ because their lengths do.
pub(super) fn unlike_intervals(
    runs: &[Run],
    sides: &Sides<Profile>,
    arguments: &Diff,
) -> Option<String> {
    let are_intervals = runs.iter().all(|run| intervals::start_of(&run.file.path).is_some());
    let lengths =
        sides.iter().flatten().flat_map(|profile| &profile.runs).filter_map(|run| run.elapsed);
    let (shortest, longest) = (lengths.clone().min()?, lengths.max()?);
    (are_intervals && !arguments.normalize && shortest < longest.mul_f64(0.8)).then(|| {
        format!(
            "each interval counts as one run, but they last from {} to {}; choose spans without the odd ones, or compare shares with --normalize",
            duration(shortest),
            duration(longest)
        )
    })
}

/// Says so if a snapshot's growth is not in the live data that is compared.
pub(super) fn growth_outside_heap(sides: &[Vec<Profile>; 2]) -> Option<String> {
    const NOTABLE_BYTES: u64 = 1 << 20;
    let growth = |event: &Event| {
        let [old, new] = sides.each_ref().map(|runs| {
            let measures = runs.iter().flat_map(Profile::measures).filter(|it| it.event == *event);
            measures.map(Measure::total_weight).sum::<u64>() / runs.len() as u64
        });
        new.saturating_sub(old)
    };
    let shown = Some(sides[0][0].event()).filter(|&event| *event == Event::heap())?;
    let [live, bigarrays, resident] = [shown, &Event::bigarrays(), &Event::resident()].map(growth);
    if bigarrays > live + NOTABLE_BYTES {
        let has_some =
            |run: &Profile| run.measures().iter().any(|it| it.event == Event::bigarrays());
        let advice = match sides.iter().flatten().all(has_some) {
            true => "`--event bigarrays` compares them",
            false => "`report --event bigarrays` on the later snapshot shows who holds them",
        };
        let grown = amount(bigarrays, Unit::Bytes);
        return Some(format!("Bigarrays, which are outside the heap, grew by {grown}; {advice}"));
    }
    // The collector's own room grows with the heap.
    (resident > 4 * live + NOTABLE_BYTES).then(|| {
        format!(
            "resident memory grew by {}, far more than the live data; `--event resident` shows in which part",
            amount(resident, Unit::Bytes)
        )
    })
}

/// Says so if runs failed on one side in a way in which the other side's did not.
pub(super) fn unlike_endings(comparison: &Comparison) -> Option<String> {
    let [old, new] = comparison.exits();
    let describe = |exits: &[Exit]| {
        let each = exits.iter().map(|exit| match exit {
            Exit::Status(status) => format!("status {status}"),
            Exit::Signal(signal) => format!("signal {signal}"),
        });
        each.reduce(|all, one| format!("{all} or {one}")).unwrap_or("no known status".into())
    };
    let has_failed = old.iter().chain(&new).any(|&exit| exit != Exit::Status(0));
    (has_failed && old != new).then(|| {
        format!(
            "the old runs ended with {}, and the new ones with {}",
            describe(&old),
            describe(&new)
        )
    })
}
