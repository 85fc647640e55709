//! Reading a pprof file's functions and locations.

use binary::SymbolName;
use profile::{
    ESTIMATE_SUFFIX, Frame, FrameId, Function, FunctionId, Language, Profile, SourceCheck,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::{Error, damaged};
use crate::file::Pprof;
use crate::proto::{self, LANGUAGES, OWNERS, mapping};

/// No function has more block sizes than this, and sorting more could take long.
const MAX_BLOCKS: usize = 1 << 16;

/// What is done to the names of functions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Names {
    /// We wrote them, so they are final.
    Ours,
    /// Another tool wrote them. OCaml's symbols become readable.
    Demangled,
    /// Another tool wrote them. OCaml's symbols are recognised, and stay as they are.
    Raw,
}

/// Adds the frames of each location to the profile, and gives them outermost first, by the
/// location's id.
pub(crate) fn add_locations(
    file: &Pprof,
    names: Names,
    profile: &mut Profile,
) -> Result<FxHashMap<u64, Vec<FrameId>>, Error> {
    let tables = &file.tables;
    let functions: FxHashMap<u64, &proto::Function> =
        tables.function.iter().map(|function| (function.id, function)).collect();
    let mappings: FxHashMap<u64, i64> = tables.mapping.iter().map(|m| (m.id, m.filename)).collect();
    let mut known = FxHashMap::default();
    // Functions that no stack has count too, since a name is qualified if another function has it.
    for listed in tables.function.iter().filter(|f| names == Names::Ours && f.language > 0) {
        let language = LANGUAGES.get(listed.language as usize - 1);
        let language = language.ok_or_else(|| damaged("a function's language is unknown"))?;
        let origin = (*language, &*file.string(listed.library)?);
        known.insert(listed.id, add_function(file, listed, origin, names, profile)?);
    }
    let mut locations = FxHashMap::default();
    for location in &tables.location {
        let path = mappings.get(&location.mapping_id);
        let path = path.map_or(Ok(String::new()), |&name| file.string(name))?;
        let origin = match path.as_str() {
            mapping::OCAML => (Language::Ocaml, ""),
            mapping::NATIVE => (Language::Native, ""),
            mapping::DATA => (Language::Data, ""),
            mapping::MARKER => (Language::Marker, ""),
            kernel if kernel.starts_with("[kernel") => (Language::Kernel, ""),
            path => (Language::Native, path.rsplit('/').next().unwrap_or(path)),
        };
        let (mut frames, address) = (Vec::new(), location.address);
        for (depth, line) in location.line.iter().rev().enumerate() {
            let function = match known.get(&line.function_id) {
                Some(&function) => function,
                None => {
                    let listed = functions.get(&line.function_id);
                    let listed = listed.ok_or_else(|| damaged("a function is missing"))?;
                    add_function(file, listed, origin, names, profile)?
                }
            };
            known.insert(line.function_id, function);
            let (line, inlined) = (line.line as u32, depth > 0 || location.is_inlined);
            frames.push(profile.add_frame(Frame {
                function,
                line,
                inlined,
                address,
                charged: None,
            }));
        }
        if frames.is_empty() {
            frames.push(add_nameless_frame(origin, address, profile));
        }
        locations.insert(location.id, frames);
    }
    Ok(locations)
}

/// Which frames of each location are estimates, innermost first, in a file that marks them by name as
/// those for servers do. For any other file it is empty.
pub(crate) fn marked_estimates(file: &Pprof) -> FxHashMap<u64, Vec<bool>> {
    let is_marked = |it: &&proto::Function| {
        [it.name, it.system_name]
            .iter()
            .any(|&name| file.string(name).is_ok_and(|it| it.ends_with(ESTIMATE_SUFFIX)))
    };
    let marked: FxHashSet<u64> =
        file.tables.function.iter().filter(is_marked).map(|it| it.id).collect();
    let flags = |location: &proto::Location| {
        let mut flags =
            Vec::from_iter(location.line.iter().map(|it| marked.contains(&it.function_id)));
        // A location without lines is one frame.
        flags.resize(flags.len().max(1), false);
        (location.id, flags)
    };
    file.tables.location.iter().filter(|_| !marked.is_empty()).map(flags).collect()
}

/// Adds a frame for code of which at most the library is known.
pub(crate) fn add_nameless_frame(
    (language, library): (Language, &str),
    address: u64,
    profile: &mut Profile,
) -> FrameId {
    let name = format!(
        "[{}]",
        if library.is_empty() { "unknown" } else { library.trim_matches(['[', ']']) }
    );
    let function = profile.add_function(Function { name, language, ..Function::default() });
    profile.add_frame(Frame { function, address, ..Frame::default() })
}

fn add_function(
    file: &Pprof,
    listed: &proto::Function,
    (language, library): (Language, &str),
    names: Names,
    profile: &mut Profile,
) -> Result<FunctionId, Error> {
    let is_ours = names == Names::Ours;
    let name = if is_ours || listed.name == 0 { listed.system_name } else { listed.name };
    let mut function = Function {
        name: file.string(name)?.trim_end_matches(ESTIMATE_SUFFIX).into(),
        language,
        file: file.string(listed.filename)?,
        line: listed.start_line as u32,
        library: library.into(),
        owner: OWNERS.get(listed.owner as usize).filter(|_| is_ours).copied().unwrap_or_default(),
        source: match listed.source_checksum {
            Some(checksum) if is_ours => SourceCheck::Checksum(checksum),
            _ if is_ours && listed.is_source_newer => SourceCheck::Newer,
            _ => SourceCheck::Unknown,
        },
        program: if is_ours { file.string(listed.program)? } else { String::new() },
        rank: listed.rank.first_chunk::<2>().map(|&rank| rank.into()),
    };
    if !is_ours && let Some(symbol) = SymbolName::parse(&function.name) {
        let name = if names == Names::Raw { function.name } else { symbol.name() };
        function = Function { name, language: Language::Ocaml, library: String::new(), ..function };
    }
    let function = profile.add_function(function);
    for &[line, bytes] in listed.blocks.as_chunks().0.iter().take(MAX_BLOCKS) {
        profile.add_block(function, line, bytes);
    }
    Ok(function)
}
