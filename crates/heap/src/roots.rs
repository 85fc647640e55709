//! The roots, each with its name and the blocks that it holds directly.

use std::ops::Range;

use binary::heap::Root;
use binary::{Global, Globals};
use indexmap::IndexSet;
use profile::{Function, Language};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::blocks::{Block, Blocks};
use crate::labels::frame_at;
use crate::process::Process;
use crate::{Error, Place};

/// C code may keep values this far below the stack pointer.
const RED_ZONE: u64 = 128;
/// No system stack that we search word by word is longer.
const MAX_STACK: u64 = 1 << 30;

/// A root as it is shown. All the frames of one function are one, and so are all roots of one kind in C.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Holder {
    name: String,
    file: String,
    line: u32,
    kind: Kind,
}

/// Where several roots hold the same block, the first in this order gets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Kind {
    NamedGlobal,
    UnnamedGlobal,
    Frame,
    Runtime,
    /// A word of a stack that is at no safe point, which may be a value or may be stale.
    Possible,
}

#[derive(Default)]
pub(crate) struct Roots {
    pub(crate) holders: IndexSet<Holder, FxBuildHasher>,
    /// Each directly held block, with its holder's index.
    pub(crate) held: Vec<(usize, Block)>,
    pub(crate) fibers: Vec<Range<u64>>,
    pub(crate) are_exact: bool,
}

impl Holder {
    fn of_runtime(name: &str, kind: Kind) -> Holder {
        Holder { name: name.into(), file: String::new(), line: 0, kind }
    }

    /// A submodule is such a root, and holds again what its values hold.
    pub(crate) fn may_be_module(&self) -> bool {
        self.kind == Kind::UnnamedGlobal
    }

    /// Its function in a profile, and its line.
    pub(crate) fn frame(&self) -> (Function, u32) {
        let Holder { name, file, line, kind } = self.clone();
        let language = if kind < Kind::Runtime { Language::Ocaml } else { Language::Native };
        (Function { name, file, line, language, ..Function::default() }, line)
    }
}

impl Roots {
    pub(crate) fn find(process: &Process<'_>, blocks: &Blocks) -> Result<Roots, Error> {
        let mut roots = Roots::default();
        let mut globals: FxHashMap<usize, Globals> = FxHashMap::default();
        process.runtime.roots(&process.domains, &process.words(), &mut |root, address| {
            let Some(block) = process.memory.word(address).and_then(|it| blocks.at(process, it))
            else {
                return;
            };
            let holder = match root {
                Root::Global(unit) => global(process, &mut globals, unit, address),
                Root::CGlobal => Holder::of_runtime("C's global roots", Kind::Runtime),
                Root::CLocal => Holder::of_runtime("C's local roots", Kind::Runtime),
                Root::Finaliser => Holder::of_runtime("finalisers", Kind::Runtime),
                Root::Thread => Holder::of_runtime("threads", Kind::Runtime),
            };
            roots.held.push((roots.holders.insert_full(holder).0, block));
        })?;
        let unread = roots.add_frames(process, blocks);
        roots.add_possible(process, blocks, unread);
        roots.held.sort_by_key(|&(holder, _)| roots.holders[holder].kind);
        Ok(roots)
    }

    /// Gives the addresses from which on stacks could not be followed.
    fn add_frames(&mut self, process: &Process<'_>, blocks: &Blocks) -> Vec<u64> {
        let (mut known, mut unread) = (FxHashMap::default(), Vec::new());
        let stacks = process.domains.iter().flat_map(|&domain| {
            let is_saved = !process.has_thread_anywhere(domain);
            let stacks = process.runtime.stacks(domain, &process.words()).into_iter().enumerate();
            stacks.map(move |(index, stack)| (stack, is_saved || index > 0))
        });
        for (stack, is_saved) in stacks {
            let walk = process.walk(stack, |pc, value| {
                // What the runtime saved of a stack that has run on since would name the wrong frames.
                let Some(block) = blocks.at(process, value).filter(|_| is_saved || pc.is_none())
                else {
                    return;
                };
                let holder = known.entry(pc).or_insert_with(|| {
                    let holder = match pc.and_then(|pc| frame_at(process, pc)) {
                        Some((it, _)) => Holder {
                            name: format!("{} (stack)", it.name),
                            file: it.file,
                            line: it.line,
                            kind: Kind::Frame,
                        },
                        None => Holder::of_runtime("effect handlers", Kind::Runtime),
                    };
                    self.holders.insert_full(holder).0
                });
                self.held.push((*holder, block));
            });
            self.fibers.extend(walk.fibers);
            unread.extend(if is_saved { walk.unread } else { walk.starts });
        }
        unread
    }

    /// Takes every register and stack word for a root where the frame tables cannot tell.
    fn add_possible(&mut self, process: &Process<'_>, blocks: &Blocks, mut starts: Vec<u64>) {
        let unsafe_threads =
            process.snapshot.threads.iter().filter(|thread| thread.place == Place::Anywhere);
        self.are_exact = starts.is_empty() && unsafe_threads.clone().next().is_none();
        let fiber_around =
            |address: u64| self.fibers.iter().find(|it| it.contains(&address)).cloned();
        let stack_around =
            |address: u64| fiber_around(address).or_else(|| process.mapping_around(address));
        let mut words = Vec::new();
        for thread in unsafe_threads {
            words.extend(&thread.registers);
            // During a call of C that cannot allocate, some register has the fiber's stack pointer.
            let mut known = Vec::from_iter(
                thread.registers.iter().copied().filter(|&it| fiber_around(it).is_some()),
            );
            known.extend(
                fiber_around(thread.sp).is_none().then(|| thread.sp.saturating_sub(RED_ZONE)),
            );
            starts.retain(|&saved| known.iter().all(|&it| stack_around(it) != stack_around(saved)));
            starts.extend(known);
        }
        for start in starts {
            let Some(stack) = stack_around(start) else {
                continue;
            };
            let addresses = process
                .memory
                .copied_words(start & !7..stack.end.min(start.saturating_add(MAX_STACK)));
            words.extend(addresses.filter_map(|address| process.memory.word(address)));
        }
        for block in words.into_iter().filter_map(|word| blocks.at(process, word)) {
            let holder = Holder::of_runtime("a running stack, perhaps", Kind::Possible);
            self.held.push((self.holders.insert_full(holder).0, block));
        }
    }
}

/// `known` has the globals of the binaries that have been read so far.
fn global(
    process: &Process<'_>,
    known: &mut FxHashMap<usize, Globals>,
    unit: u64,
    address: u64,
) -> Holder {
    let Global { name, file, line, is_named } = match process.binary_at(unit) {
        Some(index) => {
            let binary = &process.snapshot.binaries[index];
            known
                .entry(index)
                .or_insert_with(|| binary.image.globals())
                .at(unit - binary.bias, address - binary.bias)
        }
        None => Globals::default().at(unit, address),
    };
    Holder {
        name,
        file,
        line,
        kind: if is_named { Kind::NamedGlobal } else { Kind::UnnamedGlobal },
    }
}
