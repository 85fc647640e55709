//! Naming all functions of a compilation unit at once, since they need each other's context.

use std::cell::LazyCell;

use rustc_hash::FxHashMap;

use super::parts::{Item, SymbolName};
use super::source::{SourceFunction, is_same_file};
use super::symbol::{definition_path, numbered};
use crate::bytes::text;
use crate::image::Image;
use crate::symbols::Function;

const LAMBDA: &str = ".(fun)";

/// The functions of a unit, in the order of their addresses.
pub(super) type Unit = Vec<(Function, Option<SymbolName>)>;

/// A function while its unit is being named.
struct Member {
    function: Function,
    symbol: Option<SymbolName>,
    /// Its source path, if a debug record gives it.
    path: Option<String>,
    file: String,
    /// The line of its definition, or 0 if that is unknown.
    line: u32,
    last_line: u32,
}

impl Member {
    fn read(image: &Image, function: Function, symbol: Option<SymbolName>) -> Member {
        let descriptors = image.tables().map_or(&[][..], |tables| tables.within(function));
        let (mut file, mut definitions) = (None, Vec::new());
        let (mut first_call, mut last_line) = (None, 0);
        for record in image.own_records(function) {
            definitions.extend(record.definition.filter(|name| definitions.last() != Some(name)));
            if record.file == *file.get_or_insert(record.file) && record.line > 0 {
                first_call = Some(record.line.min(first_call.unwrap_or(u32::MAX)));
                last_line = last_line.max(record.line);
            }
        }
        let only_makes_closures = symbol.is_none()
            && descriptors.iter().all(|descriptor| descriptor.enters_collector())
            && image.exits(function).addresses.iter().any(|&address| image.is_code(address));
        let path = own_path(
            symbol.as_ref(),
            definitions.into_iter().map(definition_path),
            only_makes_closures,
        );
        let mut file = text(file.unwrap_or_default()).into_owned();
        let line = match (image.line_at(function, function.start), &symbol) {
            (_, Some(SymbolName { item: Item::Lambda { line: Some(line) }, .. })) => *line,
            (Some((path, line)), _) if file.is_empty() => {
                file = path;
                line
            }
            (Some((path, line)), _) if is_same_file(&path, &file) => line,
            _ => first_call.unwrap_or(0),
        };
        Member { function, symbol, path, file, line, last_line: last_line.max(line) }
    }

    fn is_lambda(&self) -> bool {
        match (&self.path, &self.symbol) {
            (Some(path), _) => path.ends_with(LAMBDA),
            (None, symbol) => symbol.as_ref().is_some_and(SymbolName::is_lambda),
        }
    }

    fn is_top_level(&self) -> bool {
        self.symbol.as_ref().is_some_and(SymbolName::is_top_level)
    }
}

/// The function's own path, from those that its calls name. Where it allocates the closure of a
/// local function, the record has that function's path, which is longer.
fn own_path(
    symbol: Option<&SymbolName>,
    paths: impl Iterator<Item = String>,
    only_makes_closures: bool,
) -> Option<String> {
    let mut paths: Vec<String> = paths.collect();
    paths.sort_by_key(String::len);
    let up_to = |last: &str| {
        let is_exact =
            |path: &&String| path.strip_suffix(last).is_some_and(|outer| outer.ends_with('.'));
        paths.iter().find(is_exact).cloned().or_else(|| {
            let inside = format!(".{last}.");
            paths
                .iter()
                .find_map(|path| Some(path[..path.rfind(&inside)? + inside.len() - 1].to_owned()))
        })
    };
    let Some(symbol) = symbol else {
        let shortest = paths.first()?;
        let parent = shortest.strip_suffix(LAMBDA).filter(|_| only_makes_closures);
        return Some(parent.unwrap_or(shortest).to_owned());
    };
    match &symbol.item {
        Item::TopLevel | Item::First => Some(symbol.unit.clone()),
        Item::Lambda { .. } => {
            let method = paths.first().filter(|path| path.contains('#')).cloned();
            method.or_else(|| up_to("(fun)")).or_else(|| Some(paths.first()?.clone() + LAMBDA))
        }
        Item::Named(name) => {
            let original = ["_inner", "_dps"].iter().find_map(|suffix| name.strip_suffix(suffix));
            let found = up_to(name).or_else(|| up_to(original?));
            found.or_else(|| Some(format!("{}.{name}", paths.first()?)))
        }
    }
}

/// The source paths and names of one unit's functions.
pub(super) fn name_unit(image: &Image, unit: Unit) -> Vec<(String, SourceFunction)> {
    let mut members: Vec<Member> =
        unit.into_iter().map(|(function, symbol)| Member::read(image, function, symbol)).collect();
    shorten_files(&mut members);
    let scopes = LazyCell::new(|| Scopes::new(&members));
    let placed =
        |index: usize| members[index].path.clone().or_else(|| scopes.place(&members[index]));
    let makers = closure_makers(image, &members);
    let path_of = |index: usize| {
        // A lambda is named after the nearest function with a path that makes its closure.
        let mut chain = std::iter::successors(Some(index), |at| makers.get(at).copied()).take(16);
        let parent = chain.find(|&at| members[at].path.is_some() || !members[at].is_lambda());
        match parent.filter(|&parent| parent != index).and_then(placed) {
            Some(path) => path.trim_end_matches(LAMBDA).to_owned() + LAMBDA,
            None => placed(index).unwrap_or_default(),
        }
    };
    let paths: Vec<String> = (0..members.len()).map(path_of).collect();
    drop(scopes);
    // This brings the members that share a path together, in the order of the source.
    let mut order: Vec<usize> = (0..members.len()).collect();
    order.sort_by_key(|&index| (paths[index].len(), &paths[index], members[index].line));
    let mut names = vec![(String::new(), None); members.len()];
    for group in order.chunk_by(|&a, &b| paths[a] == paths[b]) {
        let own = tell_apart(&members, group, &paths[group[0]]);
        for ((&index, rank), name) in group.iter().zip(ranks(&own)).zip(own) {
            names[index] = (name, Some(rank));
        }
    }
    let named = members.into_iter().zip(names).map(|(member, (name, rank))| SourceFunction {
        name,
        file: member.file,
        line: member.line,
        is_ocaml: true,
        rank,
    });
    paths.into_iter().zip(named).collect()
}

/// Each function's place in the source among those with its path. Unlike its line, this stays
/// the same when code is added elsewhere.
fn ranks(names: &[String]) -> Vec<(u32, u32)> {
    if names.len() == 1 {
        return vec![(1, 1)];
    }
    let mut places: FxHashMap<&str, u32> = FxHashMap::default();
    for name in names {
        let next = places.len() as u32 + 1;
        places.entry(name).or_insert(next);
    }
    names.iter().map(|name| (places[name.as_str()], places.len() as u32)).collect()
}

/// Line tables give absolute paths. The debug records' own spelling is the one that we show.
fn shorten_files(members: &mut [Member]) {
    let mut files: Vec<String> = Vec::new();
    for member in members.iter().filter(|member| !member.file.is_empty()) {
        files.extend((!files.contains(&member.file)).then(|| member.file.clone()));
    }
    files.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    for member in members.iter_mut().filter(|member| !member.file.is_empty()) {
        let shortest = files.iter().find(|file| is_same_file(&member.file, file));
        if let Some(file) = shortest {
            member.file.clone_from(file);
        }
    }
}

/// The lines at which the source path is known.
struct Scopes<'a>(Vec<(&'a str, u32, &'a str)>);

impl<'a> Scopes<'a> {
    fn new(members: &'a [Member]) -> Scopes<'a> {
        let known = members.iter().filter(|member| member.line > 0 && !member.is_top_level());
        let mut marks: Vec<(&str, u32, &str)> = known
            .filter_map(|member| Some((member, member.path.as_deref()?)))
            .flat_map(|(m, path)| [m.line, m.last_line].map(|line| (m.file.as_str(), line, path)))
            .collect();
        marks.sort_unstable();
        Scopes(marks)
    }

    /// A path for a function that makes no call, and so has no debug record. A scope is one
    /// stretch of source: whatever holds the nearest lines on both sides holds this one too.
    fn place(&self, member: &Member) -> Option<String> {
        let symbol = member.symbol.as_ref()?;
        let own = match &symbol.item {
            Item::Named(name) => name,
            _ => "(fun)",
        };
        let index =
            self.0.partition_point(|&(file, line, _)| (file, line) < (&member.file, member.line));
        let in_file = |mark: Option<&(&'a str, u32, &'a str)>| {
            mark.filter(|m| m.0 == member.file).map(|m| m.2)
        };
        let shared =
            in_file(self.0[..index].last()).zip(in_file(self.0.get(index))).map(|(a, b)| {
                let parts = a.split('.').zip(b.split('.')).take_while(|(a, b)| a == b);
                let parts = parts.map(|(part, _)| part).take_while(|part| !part.starts_with('('));
                // Two functions of one name are neighbours, not a scope, so keep to modules.
                let parts = parts
                    .take_while(|part| member.is_lambda() || part.starts_with(char::is_uppercase));
                parts.collect::<Vec<&str>>().join(".")
            });
        let scope = shared.filter(|scope| scope.starts_with(&symbol.unit));
        Some(format!("{}.{own}", scope.as_ref().unwrap_or(&symbol.unit)))
    }
}

/// For each lambda without a path, the member that makes its closure.
fn closure_makers(image: &Image, members: &[Member]) -> FxHashMap<usize, usize> {
    let pathless: FxHashMap<u64, usize> = (members.iter().enumerate())
        .filter(|(_, member)| member.path.is_none() && member.is_lambda())
        .map(|(index, member)| (member.function.start, index))
        .collect();
    let mut makers = FxHashMap::default();
    for (maker, member) in members.iter().enumerate() {
        if makers.len() == pathless.len() {
            break;
        }
        image.isa().references(image, member.function, false, &mut |loaded, _| {
            let lambda = image.closure_code(loaded).and_then(|code| pathless.get(&code));
            if let Some(&lambda) = lambda.filter(|&&lambda| lambda != maker) {
                makers.entry(lambda).or_insert(maker);
            }
        });
    }
    makers
}

/// Gives each lambda its line, and so too each function whose path another one has.
fn tell_apart(members: &[Member], group: &[usize], path: &str) -> Vec<String> {
    // A member's place is its line, and how many members before it have that line too.
    let runs = group.chunk_by(|&a, &b| members[a].line == members[b].line);
    let places = runs.flat_map(|run| run.iter().map(|&index| members[index].line).enumerate());
    if let Some(parent) = path.strip_suffix(LAMBDA) {
        let name = |line| if line > 0 { format!("{parent}.(fun:{line})") } else { path.to_owned() };
        return places.map(|(earlier, line)| numbered(name(line), earlier)).collect();
    }
    if group.len() == 1 {
        return vec![path.to_owned()];
    }
    // Copies of one definition, such as the body behind optional arguments, stay one function.
    let is_copy = |at: usize| members[at].symbol.as_ref().is_some_and(SymbolName::is_copy);
    let mut lines: Vec<u32> =
        group.iter().filter(|&&at| !is_copy(at)).map(|&at| members[at].line).collect();
    lines.dedup_by(|a, b| a == b && *a > 0);
    let name = |(earlier, line): (usize, u32)| {
        let own = lines[..lines.partition_point(|&start| start <= line)]
            .last()
            .map_or(line, |&start| start);
        match own {
            _ if lines.len() <= 1 || path.is_empty() => path.to_owned(),
            0 => numbered(path.to_owned(), earlier),
            _ => format!("{path}:{own}"),
        }
    };
    places.map(name).collect()
}
