//! What the source calls each site. Stretches of code are named side by side.

use std::sync::Arc;

use binary::{Image, SourceFrame, SourceFunction};
use profile::{Frame, FrameId, Function, FunctionId, Language, Profile};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::Options;
use crate::kernel::LazySymbols;
use crate::modules::{ModuleId, Modules};
use crate::trace::Site;

/// The most sites to a piece of parallel work.
const CHUNK: usize = 256;

/// All that sites refer to.
pub(crate) struct Sources<'a> {
    pub(crate) modules: &'a Modules,
    pub(crate) kernel: Option<&'a LazySymbols>,
    /// For each frame of a text: its function, and whether perf showed it as inlined.
    pub(crate) printed: &'a [(Function, bool)],
    pub(crate) threads: &'a [profile::Thread],
}

/// What is known of a site.
enum Named {
    /// Its function's frame, then any that were inlined into it, and the sizes of the blocks
    /// that it allocates.
    Code { module: ModuleId, frames: Vec<SourceFrame>, blocks: Vec<u32> },
    /// A function, and whether it is inlined.
    Plain(Box<Function>, bool),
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
    let name = |index: usize| (index, Named::new(sites[index], sources, options));
    let mut named: Vec<(usize, Named)> =
        order.into_par_iter().with_max_len(CHUNK).map(name).collect();
    named.sort_unstable_by_key(|&(index, _)| index);
    let mut ids = FxHashMap::default();
    let add = |(index, named): &(usize, Named)| {
        named.add_to(profile, sites[*index].address(), &mut ids, sources.modules)
    };
    named.iter().map(add).collect()
}

impl Named {
    fn new(site: Site, sources: &Sources<'_>, options: &Options) -> Named {
        let plain =
            |name: &str, language| Function { name: name.into(), language, ..Function::default() };
        let (function, is_inlined) = match site {
            Site::Instruction(module, _)
            | Site::Return(module, _)
            | Site::Block(module, ..)
            | Site::Opaque(module) => {
                let binary = || sources.modules.get(module).name();
                if let Some((image, code)) = sources.modules.function_at(site) {
                    let (mut frames, blocks) = source_frames(site, image, code);
                    frames.truncate(if options.no_inline { 1 } else { usize::MAX });
                    let own = &mut frames[0].function;
                    if options.raw_names || own.name.is_empty() {
                        let by_address =
                            || format!("[{}+{:#x}]", binary().trim_matches(['[', ']']), code.start);
                        Arc::make_mut(own).name = image
                            .raw_name(code)
                            .filter(|name| !name.is_empty())
                            .unwrap_or_else(by_address);
                    }
                    return Named::Code { module, frames, blocks };
                }
                (plain(&bracketed(&binary()), Language::Native), false)
            }
            Site::Printed(frame) => sources.printed[frame as usize].clone(),
            Site::Kernel(address) => {
                let name = sources.kernel.and_then(|kernel| kernel.as_ref()?.name(address));
                (plain(name.unwrap_or("[kernel]"), Language::Kernel), false)
            }
            Site::Unmapped => (plain("[unknown]", Language::Native), false),
            Site::Marker(marker) => (marker.into(), false),
        };
        Named::Plain(Box::new(function), is_inlined)
    }

    /// `ids` has the functions that were added before, by identity.
    fn add_to(
        &self,
        profile: &mut Profile,
        address: u64,
        ids: &mut FxHashMap<*const SourceFunction, FunctionId>,
        modules: &Modules,
    ) -> Box<[FrameId]> {
        let (module, frames, blocks) = match self {
            Named::Code { module, frames, blocks } => (modules.get(*module), frames, blocks),
            Named::Plain(function, inlined) => {
                let function = profile.add_function(Function::clone(function));
                return [profile.add_frame(Frame {
                    function,
                    line: 0,
                    inlined: *inlined,
                    address,
                })]
                .into();
            }
        };
        let add = |(depth, frame): (usize, &SourceFrame)| {
            let function = *ids.entry(Arc::as_ptr(&frame.function)).or_insert_with(|| {
                let SourceFunction { name, file, line, is_ocaml, rank } =
                    SourceFunction::clone(&frame.function);
                let language = if is_ocaml { Language::Ocaml } else { Language::Native };
                let is_library = module.image().and_then(Image::tables).is_none();
                let library = if is_library { module.name() } else { String::new() };
                profile.add_function(Function { name, language, file, line, library, rank })
            });
            profile.add_frame(Frame { function, line: frame.line, inlined: depth > 0, address })
        };
        let frames: Box<[FrameId]> = frames.iter().enumerate().map(add).collect();
        let innermost = profile.frame(frames[frames.len() - 1]);
        blocks
            .iter()
            .for_each(|&bytes| profile.add_block(innermost.function, innermost.line, bytes));
        frames
    }
}

fn source_frames(
    site: Site,
    image: &Image,
    code: binary::Function,
) -> (Vec<SourceFrame>, Vec<u32>) {
    match site {
        Site::Return(_, address) => {
            (image.call_frames(code, address, None), image.block_sizes(address))
        }
        Site::Block(_, address, block) => (
            image.call_frames(code, address, Some(block)),
            vec![image.block_sizes(address)[usize::from(block)]],
        ),
        _ => (vec![image.source_frame(code, site.address())], Vec::new()),
    }
}

/// What stands for an unknown function of this binary: `[libc.so.6]`.
pub(crate) fn bracketed(binary: &str) -> String {
    format!("[{}]", if binary.is_empty() { "unknown" } else { binary.trim_matches(['[', ']']) })
}
