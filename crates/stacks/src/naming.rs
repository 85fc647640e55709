//! What the source calls each site. Stretches of code are named side by side.

use binary::{Image, Namer, SourceFrame, SourceFunction};
use profile::{Frame, FrameId, Function, Language, Profile};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::Options;
use crate::kernel::LazySymbols;
use crate::modules::{ModuleId, Modules};
use crate::trace::Site;

/// The most sites to a piece of parallel work. A unit on the border of two is named twice.
const CHUNK: usize = 512;

/// All that sites refer to.
pub(crate) struct Sources<'a> {
    pub(crate) modules: &'a Modules,
    pub(crate) kernel: Option<&'a LazySymbols>,
    /// For each frame of a text: its function, and whether perf showed it as inlined.
    pub(crate) printed: &'a [(Function, bool)],
    pub(crate) threads: &'a [profile::Thread],
}

/// A site's frame, then any that were inlined into it.
struct Named {
    /// Each with its line, and whether it is inlined.
    frames: Vec<(Function, u32, bool)>,
    address: u64,
    /// The sizes of the blocks that it allocates.
    blocks: Vec<u32>,
}

/// Adds the frames of each site to the profile, in the order of the sites.
pub(crate) fn add_frames(
    profile: &mut Profile,
    sites: &[Site],
    sources: &Sources<'_>,
    options: &Options,
) -> Vec<Box<[FrameId]>> {
    let mut order: Vec<usize> = (0..sites.len()).collect();
    // The kernel's come last, when its symbols are most likely there.
    order.sort_unstable_by_key(|&index| std::cmp::Reverse(sites[index].code()));
    let name = |chunk: &[usize]| -> Vec<(usize, Named)> {
        let mut namers = FxHashMap::default();
        chunk
            .iter()
            .map(|&index| (index, Named::new(sites[index], &mut namers, sources, options)))
            .collect()
    };
    let mut named: Vec<(usize, Named)> =
        order.par_chunks(CHUNK).with_max_len(1).flat_map_iter(name).collect();
    named.sort_unstable_by_key(|&(index, _)| index);
    named.into_iter().map(|(_, named)| named.add_to(profile)).collect()
}

impl Named {
    fn new<'a>(
        site: Site,
        namers: &mut FxHashMap<ModuleId, Namer<'a>>,
        sources: &Sources<'a>,
        options: &Options,
    ) -> Named {
        let named =
            |name: &str, language| Function { name: name.into(), language, ..Function::default() };
        let unnamed =
            |module| named(&bracketed(&sources.modules.get(module).name()), Language::Native);
        let (function, inlined, address) = match site {
            Site::Instruction(module, address)
            | Site::Return(module, address)
            | Site::Block(module, address, _) => {
                if let Some((image, code)) = sources.modules.function_at(site) {
                    let namer = namers.entry(module).or_insert_with(|| Namer::new(image));
                    return Named::of_code(
                        (site, address),
                        (image, code),
                        namer,
                        &sources.modules.get(module).name(),
                        options,
                    );
                }
                (unnamed(module), false, address)
            }
            Site::Opaque(module) => (unnamed(module), false, 0),
            Site::Printed(frame) => {
                let (function, inlined) = sources.printed[frame as usize].clone();
                (function, inlined, 0)
            }
            Site::Kernel(address) => (
                named(
                    sources.kernel.and_then(|kernel| kernel.name(address)).unwrap_or("[kernel]"),
                    Language::Kernel,
                ),
                false,
                address,
            ),
            Site::Unmapped => (named("[unknown]", Language::Native), false, 0),
            Site::Marker(marker) => (marker.into(), false, 0),
        };
        Named { frames: vec![(function, 0, inlined)], address, blocks: Vec::new() }
    }

    fn of_code(
        (site, address): (Site, u64),
        (image, code): (&Image, binary::Function),
        namer: &mut Namer<'_>,
        module: &str,
        options: &Options,
    ) -> Named {
        let (mut frames, blocks) = match site {
            Site::Return(..) => {
                (namer.call_frames(code, address, None), image.block_sizes(address))
            }
            Site::Block(.., block) => (
                namer.call_frames(code, address, Some(block)),
                vec![image.block_sizes(address)[usize::from(block)]],
            ),
            _ => (
                vec![SourceFrame {
                    function: namer.function(code).clone(),
                    line: namer.line(code, address),
                }],
                Vec::new(),
            ),
        };
        if options.no_inline {
            frames.truncate(1);
        }
        let own_name = &mut frames[0].function.name;
        if options.raw_names {
            *own_name = namer.raw_name(code).unwrap_or_default();
        }
        if own_name.is_empty() {
            *own_name = format!("[{}+{:#x}]", module.trim_matches(['[', ']']), code.start);
        }
        let library = if image.tables().is_some() { "" } else { module };
        let convert = |(depth, frame): (usize, SourceFrame)| {
            let SourceFunction { name, file, line, is_ocaml, rank } = frame.function;
            let language = if is_ocaml { Language::Ocaml } else { Language::Native };
            (
                Function { name, language, file, line, library: library.into(), rank },
                frame.line,
                depth > 0,
            )
        };
        Named { frames: frames.into_iter().enumerate().map(convert).collect(), address, blocks }
    }

    fn add_to(self, profile: &mut Profile) -> Box<[FrameId]> {
        let add = |(function, line, inlined)| {
            let function = profile.add_function(function);
            profile.add_frame(Frame { function, line, inlined, address: self.address })
        };
        let frames: Box<[FrameId]> = self.frames.into_iter().map(add).collect();
        let innermost = profile.frame(frames[frames.len() - 1]);
        self.blocks
            .into_iter()
            .for_each(|bytes| profile.add_block(innermost.function, innermost.line, bytes));
        frames
    }
}

/// What stands for an unknown function of this binary: `[libc.so.6]`.
pub(crate) fn bracketed(binary: &str) -> String {
    format!("[{}]", if binary.is_empty() { "unknown" } else { binary.trim_matches(['[', ']']) })
}
