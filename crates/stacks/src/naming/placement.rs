//! Placing the frames of a text in binaries, and refusing a binary that they do not fit.
//!
//! The text has no build ids and no mappings. It does have symbols, offsets, and addresses whose
//! place within a page is the binary's own, and another build agrees with few of these.

use std::borrow::Cow;
use std::cell::Cell;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use binary::{Arch, Function, Image, PAGE, SymbolName, same_symbol};
use events::ChainFrame as Frame;
use indexmap::IndexMap;
use profile::Thread;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::Options;
use crate::replay::container::{self, FileId};
use crate::replay::locate::{self, Origin, Wanted};
use crate::replay::modules::{self, Modules};
use crate::unwind::trace::ModuleId;

/// One piece of parallel work places this many frames.
const CHUNK: usize = 2048;

pub(super) struct Placements {
    /// The binary and link-time address of each frame.
    places: Vec<Option<(ModuleId, u64)>>,
    pub(super) text_has_names: bool,
}

impl Placements {
    pub(super) fn find(
        frames: &[Frame],
        threads: &[Thread],
        modules: &mut Modules,
        options: &Options,
    ) -> Placements {
        let mut by_binary: IndexMap<&[u8], Vec<usize>, FxBuildHasher> = IndexMap::default();
        for (index, frame) in frames.iter().enumerate().filter(|(_, frame)| !frame.is_kernel) {
            by_binary.entry(&frame.binary).or_default().push(index);
        }
        let text_has_names =
            frames.iter().any(|frame| !frame.symbol.is_empty() || !frame.binary.is_empty());
        let mut places = vec![None; frames.len()];
        // Inlined frames name no binary, and with some choices of fields no frame does.
        let mut without_binary = by_binary.shift_remove(&[][..]).unwrap_or_default();
        if by_binary.is_empty() && !options.binaries.is_empty() {
            by_binary.insert(&[], std::mem::take(&mut without_binary));
        }
        let frames_at = |indices: &[usize]| {
            indices.iter().map(|&index| &frames[index]).collect::<Vec<&Frame>>()
        };
        let by_binary: Vec<_> =
            by_binary.into_iter().map(|(path, indices)| (locate::path_of(path), indices)).collect();
        let ids = threads.iter().filter_map(|thread| thread.pid.or(thread.tid));
        let alive: Vec<u32> = ids.filter(|id| Path::new(&format!("/proc/{id}")).exists()).collect();
        let fit = |&(path, ref indices): &(&Path, Vec<usize>)| {
            let frames = frames_at(indices);
            let fitted = Cell::default();
            let check = |image: &Image, _: &Path, origin| {
                modules::prepare(image, false);
                let fitter = Fitter::new(image);
                let (addresses, shifts) = fitter.place_all(&frames);
                fitter.check(&frames, &addresses, origin, path.as_os_str().is_empty())?;
                fitted.set((addresses, shifts));
                Ok(())
            };
            let files = alive.iter().filter_map(|&tid| container::file(tid, path));
            let files: IndexMap<FileId, PathBuf> = files.collect();
            let in_containers = &Vec::from_iter(files.into_values());
            (
                locate::find(options, &Wanted { in_containers, ..Wanted::at(path) }, check),
                fitted.take(),
            )
        };
        let found: Vec<_> = by_binary.par_iter().with_max_len(1).map(fit).collect();
        let mut candidates = vec![Vec::new(); without_binary.len()];
        for ((path, indices), (image, (addresses, shifts))) in by_binary.iter().zip(found) {
            let module = modules.found(path, image);
            let Some(image) = modules.get(module).image() else { continue };
            let fitter = Fitter::new(image);
            for (&index, address) in indices.iter().zip(addresses) {
                places[index] = address.map(|address| (module, address));
            }
            for (&index, candidates) in without_binary.iter().zip(&mut candidates) {
                let frame = &frames[index];
                let address = match without_signature(frame).filter(|_| image.arch() == Arch::Arm64)
                {
                    Some(address) => fitter.by_shift(&Frame { address, ..frame.clone() }, &shifts),
                    None => frame.offset.and_then(|_| fitter.by_shift(frame, &shifts)),
                };
                if let Some(address) = address {
                    let function = image.function_at(address);
                    let is_named = function.is_some_and(|it| fitter.is_called(it, &frame.symbol));
                    candidates.push((is_named, (module, address)));
                }
            }
        }
        // Functions of different binaries can start at one offset, so a frame is placed only where
        // a single binary has its name there, or else where a single binary fits at all.
        for (index, mut candidates) in without_binary.into_iter().zip(candidates) {
            if candidates.iter().any(|&(is_named, _)| is_named) {
                candidates.retain(|&(is_named, _)| is_named);
            }
            if let [(_, place)] = candidates[..] {
                places[index] = Some(place);
            }
        }
        Placements { places, text_has_names }
    }

    pub(super) fn of(&self, frame: usize) -> Option<(ModuleId, u64)> {
        self.places[frame]
    }
}

/// The true address of a frame that has arm64's signature in its upper bits. perf can name no such
/// frame, and unwinds no further.
pub(super) fn without_signature(frame: &Frame) -> Option<u64> {
    (frame.symbol.is_empty() && matches!(frame.address >> 48, 1..=0xFF))
        .then_some(frame.address & ((1 << 48) - 1))
}

/// Functions, each with one of its symbols.
type Index<'a, K> = FxHashMap<K, Vec<(Function, Cow<'a, str>)>>;

struct Fitter<'a> {
    image: &'a Image,
    /// This index finds functions by where in a page they start, which survives any way of loading them.
    by_page_offset: OnceLock<Index<'a, u64>>,
    by_name: OnceLock<Index<'a, String>>,
}

/// What the mangled and the demangled spelling of a symbol have in common.
fn name_key(symbol: &str) -> String {
    SymbolName::parse(symbol).map_or_else(|| symbol.to_owned(), |parsed| parsed.name())
}

impl<'a> Fitter<'a> {
    fn new(image: &'a Image) -> Fitter<'a> {
        Fitter { image, by_page_offset: OnceLock::new(), by_name: OnceLock::new() }
    }

    fn index<K: Eq + Hash>(&self, key: impl Fn(Function, &str) -> K) -> Index<'a, K> {
        let mut index: Index<'a, K> = FxHashMap::default();
        for (function, symbol) in self.image.function_symbols() {
            index.entry(key(function, &symbol)).or_default().push((function, symbol));
        }
        index
    }

    fn is_called(&self, function: Function, printed: &str) -> bool {
        self.image.symbol(function).is_some_and(|symbol| same_symbol(printed, &symbol))
    }

    /// The frame's address, if its symbol is where the frame says.
    fn by_symbol(&self, frame: &Frame) -> Option<u64> {
        let candidates = match frame.offset {
            _ if frame.symbol.is_empty() => return None,
            Some(offset) => {
                let index = self.by_page_offset.get_or_init(|| self.index(|f, _| f.start % PAGE));
                index.get(&(frame.address.wrapping_sub(offset) % PAGE))
            }
            None => self
                .by_name
                .get_or_init(|| self.index(|_, symbol| name_key(symbol)))
                .get(&name_key(&frame.symbol)),
        };
        candidates?.iter().find_map(|(function, symbol)| {
            let offset = frame.offset.unwrap_or(frame.address.wrapping_sub(function.start) % PAGE);
            let address = function.start.checked_add(offset).filter(|&at| at <= function.end)?;
            // Without an offset, a function that spans pages has several addresses that fit.
            let is_sure = frame.offset.is_some() || address + PAGE >= function.end;
            (is_sure && same_symbol(&frame.symbol, symbol)).then_some(address)
        })
    }

    /// The frame's address, if exactly one of the shifts that other frames have puts it in code
    /// that agrees with what was printed. A C function may go by any of its names.
    fn by_shift(&self, frame: &Frame, shifts: &[u64]) -> Option<u64> {
        let fits = |&address: &u64| {
            let Some(function) = self
                .image
                .function_at(address)
                .or_else(|| self.image.function_at(address.wrapping_sub(1)))
            else {
                return frame.symbol.is_empty() && self.image.is_code(address);
            };
            let is_ocaml = SymbolName::parse(&frame.symbol).is_some();
            let is_named = self.image.symbol(function).is_some();
            let is_same_start =
                frame.offset.is_none_or(|offset| address.wrapping_sub(offset) == function.start);
            (is_same_start || !is_named || frame.symbol.ends_with("@plt"))
                && (!is_ocaml || !is_named || self.is_called(function, &frame.symbol))
                && (is_same_start || !frame.binary.is_empty())
        };
        let mut addresses =
            shifts.iter().map(|&shift| frame.address.wrapping_sub(shift)).filter(fits);
        addresses.next().filter(|_| addresses.next().is_none())
    }

    /// The address of each frame that its symbol places, and the shifts that this shows.
    fn place_by_symbols(&self, frames: &[&Frame]) -> (Vec<Option<u64>>, Vec<u64>) {
        let mut shifts: Vec<u64> = Vec::new();
        let mut addresses: Vec<Option<u64>> = Vec::with_capacity(frames.len());
        for frame in frames {
            // The last shift that worked nearly always works again, and spares the search.
            let again = shifts
                .last()
                .filter(|_| !frame.symbol.is_empty())
                .and_then(|&shift| self.by_shift(frame, &[shift]));
            let address = again.or_else(|| self.by_symbol(frame));
            shifts.extend(
                address
                    .filter(|_| again.is_none())
                    .map(|address| frame.address.wrapping_sub(address)),
            );
            addresses.push(address);
        }
        (addresses, shifts)
    }

    /// The address of each frame, and each difference between a printed address and its own.
    fn place_all(&self, frames: &[&Frame]) -> (Vec<Option<u64>>, Vec<u64>) {
        let (addresses, shifts): (Vec<_>, Vec<_>) =
            frames.par_chunks(CHUNK).map(|chunk| self.place_by_symbols(chunk)).unzip();
        let (mut addresses, mut shifts) = (addresses.concat(), shifts.concat());
        shifts.sort_unstable();
        shifts.dedup();
        if shifts.is_empty() {
            // No symbol helps, but in a call chain perf prints offsets into the file.
            shifts.extend(
                self.image
                    .code_segment(0..u64::MAX)
                    .map(|segment| segment.address_of(0).wrapping_neg()),
            );
        }
        let unplaced = addresses.par_iter_mut().zip(frames).filter(|(at, _)| at.is_none());
        unplaced.for_each(|(address, frame)| *address = self.by_shift(frame, &shifts));
        (addresses, shifts)
    }

    /// Refuses an image that the frames do not fit. `is_mixed` says that they may be of several binaries.
    fn check(
        &self,
        frames: &[&Frame],
        addresses: &[Option<u64>],
        origin: Origin,
        is_mixed: bool,
    ) -> Result<(), String> {
        // perf makes up the names of the linker's stubs, so they say nothing of the build.
        let has_symbol =
            |frame: &Frame| !frame.symbol.is_empty() && !frame.symbol.ends_with("@plt");
        let named = || frames.iter().zip(addresses).filter(|(frame, _)| has_symbol(frame));
        let is_ocaml = |frame: &Frame| SymbolName::parse(&frame.symbol).is_some();
        let misfits: Vec<&Frame> =
            named().filter(|(_, at)| at.is_none()).map(|(frame, _)| *frame).collect();
        // perf has names for C that we do not, so a few of those may be left over.
        let is_too_many = !is_mixed && misfits.len() * 10 > named().count().max(10);
        if let Some(frame) =
            misfits.iter().find(|frame| is_ocaml(frame)).or(misfits.first().filter(|_| is_too_many))
        {
            return Err(format!(
                "{} is not where the text has it, so this is another build",
                frame.symbol
            ));
        }
        let is_confirmed = frames.iter().take(1000).any(|frame| self.by_symbol(frame).is_some());
        let is_placed = addresses.iter().any(Option::is_some);
        match origin {
            Origin::Possible
                if !is_confirmed
                    && (is_mixed || self.image.tables().is_none() || addresses.contains(&None)) =>
            {
                Err("none of its symbols is in the text".into())
            }
            _ if !is_placed && named().next().is_some() => {
                Err("the text's addresses are not in its code".into())
            }
            _ => Ok(()),
        }
    }
}
