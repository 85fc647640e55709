//! Which function of the new build is which of the old one.
//!
//! Functions match by their source path. Those that share one, as a function's lambdas do, match
//! by their order in the source.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Function, Language};

/// A number for each function of one side. Functions that match have the same number.
pub(super) type Numbers = Vec<usize>;

pub(super) struct Identities {
    pub(super) numbers: [Numbers; 2],
    pub(super) count: usize,
    /// The old and the new name of each unit that seems to have been renamed.
    pub(super) renamed_units: Vec<(String, String)>,
}

/// Splits a name into the part that survives a rebuild, and the line or stamp that it held.
pub(super) fn stable_name(function: &Function) -> (String, Option<u32>) {
    let name = function.name.as_str();
    if let Some((binary, _)) = name.split_once("+0x").filter(|_| function.is_nameless()) {
        let name = match function.language {
            Language::Ocaml => "[nameless OCaml code]".into(),
            _ if function.library.is_empty() => "[runtime and C]".into(),
            _ => format!("{binary}]"),
        };
        return (name, None);
    }
    if function.language != Language::Ocaml {
        let clones = [".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm.", ".cold"];
        let end = clones.iter().filter_map(|suffix| name.find(suffix)).min();
        return (name[..end.unwrap_or(name.len())].into(), None);
    }
    if name.strip_prefix("caml").is_some_and(|unit| unit.starts_with(char::is_uppercase)) {
        let (symbol, stamp) = split_number(name, '_');
        return (symbol.replace("__", "."), stamp);
    }
    let (open, close) = name.split_at(name.trim_end_matches([')', ']']).len());
    let (path, line) = split_number(split_number(open, '#').0, ':');
    (format!("{path}{close}"), line)
}

fn split_number(text: &str, separator: char) -> (&str, Option<u32>) {
    let split =
        text.rsplit_once(separator).and_then(|(start, end)| Some((start, Some(end.parse().ok()?))));
    split.unwrap_or((text, None))
}

/// A function while it is being matched.
struct Candidate<'a> {
    function: &'a Function,
    path: String,
    line: u32,
    number: Option<usize>,
}

impl Candidate<'_> {
    /// The OCaml compilation unit, and the rest of the path.
    fn unit(&self) -> Option<(&str, &str)> {
        let is_ocaml =
            self.function.language == Language::Ocaml && self.path.starts_with(char::is_uppercase);
        is_ocaml.then(|| self.path.split_once('.').unwrap_or((&self.path, "")))
    }

    /// The library, or the source file without its directory, which differs between checkouts.
    fn scope(&self) -> &str {
        match self.function.language {
            Language::Ocaml => self.function.file.rsplit('/').next().unwrap_or_default(),
            _ => &self.function.library,
        }
    }
}

struct Matcher<'a> {
    sides: [Vec<Candidate<'a>>; 2],
    count: usize,
}

/// The indices of some functions on each side.
type Group = [Vec<usize>; 2];

pub(super) fn identify<'a>(sides: [Vec<&'a Function>; 2]) -> Identities {
    let candidate = |function: &'a Function| {
        let (path, line) = stable_name(function);
        Candidate { function, path, line: line.unwrap_or(function.line), number: None }
    };
    let mut matcher =
        Matcher { sides: sides.map(|side| side.into_iter().map(candidate).collect()), count: 0 };
    let renamed_units = matcher.rename_units();
    let groups =
        matcher.groups(|c| Some((c.path.clone(), c.function.language == Language::Kernel)));
    let groups =
        groups.into_iter().flat_map(|group| matcher.split_by(group, |c| &c.function.program));
    let groups: Vec<Group> =
        groups.flat_map(|group| matcher.split_by(group, |c| c.scope())).collect();
    groups.iter().for_each(|group| matcher.match_by_rank(group));
    let shifts = matcher.line_shifts();
    groups.iter().for_each(|group| matcher.match_by_line(group, &shifts));
    // A function that makes no call has no recorded path, and its submodule is then a guess.
    let own_name = |c: &Candidate<'_>| {
        let (unit, rest) = c.unit().filter(|(_, rest)| !rest.ends_with("(fun)"))?;
        let name = rest.rsplit('.').next()?;
        Some((unit.to_owned(), c.scope().to_owned(), name.to_owned()))
    };
    for group in matcher.groups(own_name) {
        if let [[old], [new]] = group.each_ref().map(Vec::as_slice) {
            let depth =
                |side: usize, index: usize| matcher.sides[side][index].path.matches('.').count();
            if depth(0, *old) != depth(1, *new) {
                matcher.join(&[vec![*old], vec![*new]]);
            }
        }
    }
    let mut count = matcher.count;
    let numbers = matcher.sides.map(|side| {
        let mut fresh = || (count, count += 1).0;
        side.iter().map(|candidate| candidate.number.unwrap_or_else(&mut fresh)).collect()
    });
    Identities { numbers, count, renamed_units }
}

impl Matcher<'_> {
    /// Groups the functions that are still unmatched by their key, if they have one.
    fn groups<K: Ord>(&self, key: impl Fn(&Candidate<'_>) -> Option<K>) -> Vec<Group> {
        let mut groups: BTreeMap<K, Group> = BTreeMap::new();
        for (side, candidates) in self.sides.iter().enumerate() {
            for (index, candidate) in
                candidates.iter().enumerate().filter(|(_, c)| c.number.is_none())
            {
                if let Some(key) = key(candidate) {
                    groups.entry(key).or_default()[side].push(index);
                }
            }
        }
        groups.into_values().collect()
    }

    /// Records that all members of the group are one function.
    fn join(&mut self, group: &Group) {
        for (side, members) in self.sides.iter_mut().zip(group) {
            members.iter().for_each(|&index| side[index].number = Some(self.count));
        }
        self.count += 1;
    }

    /// `v1.ml` and `v2.ml` are one unit if each is on one side only and most of their names agree.
    fn rename_units(&mut self) -> Vec<(String, String)> {
        let [old, new] = self.sides.each_ref().map(|side| {
            let mut units: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
            for (unit, rest) in side.iter().filter_map(Candidate::unit) {
                // Any unit may have top-level code and lambdas.
                units
                    .entry(unit)
                    .or_default()
                    .extend((!matches!(rest, "" | "(fun)")).then_some(rest));
            }
            units
        });
        let mut renamed: Vec<(String, String)> = Vec::new();
        for (unit, names) in old.iter().filter(|(unit, _)| !new.contains_key(*unit)) {
            let is_free = |other: &str| {
                !old.contains_key(other) && renamed.iter().all(|(_, taken)| taken != other)
            };
            let shared = |others: &BTreeSet<&str>| {
                let count = names.intersection(others).count();
                Some(count).filter(|count| count * 2 >= names.len().max(others.len()) && *count > 0)
            };
            let alike = new
                .iter()
                .filter(|(other, _)| is_free(other))
                .filter_map(|(other, names)| Some((shared(names)?, *other)));
            let best = alike.max();
            renamed.extend(best.map(|(_, other)| (unit.to_string(), other.to_owned())));
        }
        for candidate in &mut self.sides[0] {
            let unit = candidate.unit().map(|(unit, _)| unit);
            if let Some((old, new)) = renamed.iter().find(|(old, _)| Some(old.as_str()) == unit) {
                candidate.path.replace_range(..old.len(), new);
            }
        }
        renamed
    }

    /// A program, file or library counts only where one side needs it to tell its functions apart.
    fn split_by(
        &self,
        group: Group,
        scope: for<'c> fn(&'c Candidate<'_>) -> &'c str,
    ) -> Vec<Group> {
        let scope = |side: usize, index: usize| scope(&self.sides[side][index]);
        let is_mixed = |side: usize| {
            let mut scopes = group[side]
                .iter()
                .map(|&index| scope(side, index))
                .filter(|scope| !scope.is_empty());
            scopes.next().is_some_and(|first| scopes.any(|other| other != first))
        };
        if !is_mixed(0) && !is_mixed(1) {
            return vec![group];
        }
        let mut parts: BTreeMap<&str, Group> = BTreeMap::new();
        for (side, members) in group.iter().enumerate() {
            members
                .iter()
                .for_each(|&index| parts.entry(scope(side, index)).or_default()[side].push(index));
        }
        parts.into_values().collect()
    }

    /// Matches functions of one name by their rank, which is their place among those of that name
    /// in the source, and how many those are.
    fn match_by_rank(&mut self, group: &Group) {
        let function = |side: usize, index: usize| self.sides[side][index].function;
        let mut members =
            (0..2).flat_map(|side| group[side].iter().map(move |&index| function(side, index)));
        if members.any(|member| member.language != Language::Ocaml || member.is_nameless()) {
            return self.join(group);
        }
        let mut by_rank: BTreeMap<(u32, u32), Group> = BTreeMap::new();
        for (side, members) in group.iter().enumerate() {
            for &index in members {
                // An inlined copy has no rank, but a name without a line shows that it is unique.
                let is_bare = self.sides[side][index].line == 0;
                let rank = function(side, index).rank.or(is_bare.then_some((1, 1)));
                if let Some(rank) = rank {
                    by_rank.entry(rank).or_default()[side].push(index);
                }
            }
        }
        // Ranks are comparable only if both builds have equally many functions of the name. Then a
        // rank that only one side sampled stays alone, and is not matched by line later.
        let counts = |side: usize| -> BTreeSet<u32> {
            by_rank.iter().filter(|(_, g)| !g[side].is_empty()).map(|(rank, _)| rank.1).collect()
        };
        let agreed = &counts(0) & &counts(1);
        by_rank
            .iter()
            .filter(|(rank, _)| agreed.contains(&rank.1))
            .for_each(|(_, group)| self.join(group));
    }

    /// How many lines each matched function has moved, by its old file and line.
    fn line_shifts(&self) -> BTreeMap<(String, u32), i64> {
        let placed = |side: usize| {
            self.sides[side].iter().filter(|c| c.line > 0).filter_map(|c| Some((c.number?, c)))
        };
        let new: BTreeMap<usize, u32> = placed(1).map(|(number, c)| (number, c.line)).collect();
        let shift = |(number, old): (usize, &Candidate<'_>)| {
            Some((
                (old.scope().to_owned(), old.line),
                i64::from(*new.get(&number)?) - i64::from(old.line),
            ))
        };
        placed(0).filter_map(shift).collect()
    }

    /// Matches the functions of one name that ranks left unmatched. They keep their order, and each
    /// is expected to have moved as far as the matched function before it.
    fn match_by_line(&mut self, group: &Group, shifts: &BTreeMap<(String, u32), i64>) {
        let [old, new] = [0, 1].map(|side| {
            let mut left: Vec<usize> = group[side]
                .iter()
                .copied()
                .filter(|&index| self.sides[side][index].number.is_none())
                .collect();
            left.sort_by_key(|&index| {
                (self.sides[side][index].line, &self.sides[side][index].function.name)
            });
            left
        });
        let expected = |&index: &usize| {
            let candidate = &self.sides[0][index];
            let scope = candidate.scope().to_owned();
            let before = shifts.range((scope.clone(), 0)..=(scope, candidate.line)).next_back();
            i64::from(candidate.line) + before.map_or(0, |(_, shift)| *shift)
        };
        let expected: Vec<i64> = old.iter().map(expected).collect();
        let actual: Vec<i64> = new.iter().map(|&index| self.sides[1][index].line.into()).collect();
        for (from, to) in align(&expected, &actual) {
            self.join(&[vec![old[from]], vec![new[to]]]);
        }
    }
}

/// Pairs each item of the shorter list with one of the longer, in order, at the least total distance.
fn align(first: &[i64], second: &[i64]) -> Vec<(usize, usize)> {
    /// At most this many items of the longer list are skipped, which bounds the work.
    const MOST_SKIPPED: usize = 256;
    if first.len() > second.len() {
        return align(second, first).into_iter().map(|(a, b)| (b, a)).collect();
    }
    let skips = (second.len() - first.len()).min(MOST_SKIPPED) + 1;
    // `best[item][skipped]` has the least total distance with that many items skipped so far, and
    // how many had been skipped at the previous item.
    let mut best: Vec<Vec<(u64, usize)>> = Vec::new();
    for (index, line) in first.iter().enumerate() {
        let mut least = (u64::MAX, 0);
        let row = (0..skips).map(|skipped| {
            least = least.min((best.last().map_or(0, |row| row[skipped].0), skipped));
            (least.0 + line.abs_diff(second[index + skipped]), least.1)
        });
        let row = row.collect();
        best.push(row);
    }
    let mut skipped =
        best.last().and_then(|row| (0..skips).min_by_key(|&at| row[at].0)).unwrap_or(0);
    let mut pairs = Vec::new();
    for (index, row) in best.iter().enumerate().rev() {
        pairs.push((index, index + skipped));
        skipped = row[skipped].1;
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ocaml(name: &str, line: u32, rank: Option<(u32, u32)>) -> Function {
        Function { name: name.into(), language: Language::Ocaml, line, rank, ..Function::default() }
    }

    fn pairs<'a>(old: &'a [Function], new: &'a [Function]) -> Vec<(&'a str, &'a str)> {
        let [before, after] = identify([old.iter().collect(), new.iter().collect()]).numbers;
        let pair = |(function, number): (&'a Function, usize)| {
            Some((
                function.name.as_str(),
                new[after.iter().position(|&other| other == number)?].name.as_str(),
            ))
        };
        old.iter().zip(before).filter_map(pair).collect()
    }

    #[test]
    fn a_lambda_that_one_side_never_sampled_does_not_shift_the_others() {
        let old = [ocaml("M.f.(fun:11)", 11, Some((2, 3)))];
        let new =
            [ocaml("M.f.(fun:11)", 11, Some((1, 3))), ocaml("M.f.(fun:12)", 12, Some((2, 3)))];
        assert_eq!(pairs(&old, &new), [("M.f.(fun:11)", "M.f.(fun:12)")]);
    }

    #[test]
    fn a_new_lambda_does_not_take_an_old_ones_place() {
        let old = [ocaml("M.f", 10, Some((1, 1))), ocaml("M.f.(fun:15)", 15, Some((1, 1)))];
        let new = [
            ocaml("M.f", 20, Some((1, 1))),
            ocaml("M.f.(fun:21)", 21, Some((1, 2))),
            ocaml("M.f.(fun:26)", 26, Some((2, 2))),
        ];
        assert_eq!(pairs(&old, &new), [("M.f", "M.f"), ("M.f.(fun:15)", "M.f.(fun:26)")]);
    }

    #[test]
    fn without_ranks_namesakes_keep_their_order() {
        let [old, new] = [["M.go:9", "M.go:10"], ["M.go:10", "M.go:11"]]
            .map(|names| names.map(|name| ocaml(name, 0, None)));
        assert_eq!(pairs(&old, &new), [("M.go:9", "M.go:10"), ("M.go:10", "M.go:11")]);
    }

    #[test]
    fn a_renamed_unit_keeps_its_functions_and_another_unit_does_not_get_them() {
        let [old, new] = [["V1", "V1.parse", "A.only"], ["V2", "V2.parse", "B.other"]]
            .map(|names| names.map(|name| ocaml(name, 0, None)));
        assert_eq!(pairs(&old, &new), [("V1", "V2"), ("V1.parse", "V2.parse")]);
    }

    #[test]
    fn one_shared_name_of_several_is_no_renaming() {
        let new = ["Cache.run", "Cache.add", "Cache.get"].map(|name| ocaml(name, 0, None));
        assert_eq!(pairs(&[ocaml("Parser.run", 0, None)], &new), []);
    }

    #[test]
    fn only_what_a_rebuild_changes_leaves_a_name() {
        for (name, stable) in [
            ("M.f.(fun:42#2)", "M.f.(fun)"),
            ("M.go:17", "M.go"),
            ("M.c#m", "M.c#m"),
            ("M.(>:)", "M.(>:)"),
            ("M.add_2", "M.add_2"),
            ("camlM__f_271", "camlM.f"),
        ] {
            assert_eq!(stable_name(&ocaml(name, 0, None)).0, stable);
        }
    }
}
