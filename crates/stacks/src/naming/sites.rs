//! What the source calls each site. Stretches of code are named side by side.

use std::ops::Range;
use std::sync::Arc;

use binary::{Image, SourceFrame, SourceFunction};
use profile::{AWAITS_SUFFIX, Frame, FrameId, Function, FunctionId, Language, Profile};
use rustc_hash::FxHashMap;

use crate::estimate::forest::SiteId;
use crate::naming::kernel::LazySymbols;
use crate::naming::programs::Programs;
use crate::replay::modules::{Binaries, Modules};
use crate::unwind::trace::{ModuleId, Site};
use crate::{Options, pipeline};

/// One piece of parallel work names at most this many sites.
const CHUNK: usize = 256;

/// Everything that is needed to name a site.
pub(crate) struct Sources<'a> {
    pub(crate) modules: &'a Modules,
    pub(crate) programs: Programs,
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

/// The frames of each site in a profile, outermost first.
#[derive(Default)]
pub(crate) struct SiteFrames {
    /// For each site, this is the range of `all` that holds its frames.
    ranges: Vec<Range<u32>>,
    all: Vec<FrameId>,
}

impl SiteFrames {
    pub(crate) fn of(&self, site: SiteId) -> &[FrameId] {
        let Range { start, end } = self.ranges[site as usize];
        &self.all[start as usize..end as usize]
    }

    /// Adds the frames of the next sites to the profile.
    pub(crate) fn add(
        &mut self,
        profile: &mut Profile,
        sites: &[Site],
        sources: &Sources<'_>,
        options: &Options,
    ) {
        let mut order: Vec<(Site, usize)> =
            sites.iter().copied().zip(self.ranges.len()..).collect();
        // The kernel's sites come last, by when its symbols have most likely been read.
        order.sort_by_cached_key(|(site, _)| std::cmp::Reverse(site.code()));
        self.ranges.resize(self.ranges.len() + sites.len(), 0..0);
        let name = |&(site, id): &(Site, usize)| (site, id, Named::new(site, sources, options));
        let name_all = |chunk: &[(Site, usize)]| chunk.iter().map(name).collect::<Vec<_>>();
        let mut ids = FunctionIds::default();
        pipeline::run_chunks(&order, CHUNK, name_all, |all| {
            for (site, id, named) in all {
                let start = self.all.len() as u32;
                named.add_to(profile, site.address(), &mut ids, sources, &mut self.all);
                self.ranges[id] = start..self.all.len() as u32;
            }
        });
    }
}

/// The functions that were added before, by identity. Holding each keeps its address from reuse.
type FunctionIds = FxHashMap<usize, (FunctionId, Arc<SourceFunction>)>;

impl Named {
    fn new(site: Site, sources: &Sources<'_>, options: &Options) -> Named {
        let plain =
            |name: &str, language| Function { name: name.into(), language, ..Function::default() };
        let (function, is_inlined) = match site {
            Site::Instruction(module, _)
            | Site::Return(module, _)
            | Site::Block(module, ..)
            | Site::Awaiting(module, _)
            | Site::Opaque(module) => {
                let binary = || sources.modules.get(module).name();
                if let Some((_, image, code)) = sources.modules.function_at(site) {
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
                    if matches!(site, Site::Awaiting(..)) {
                        let awaiting = Arc::make_mut(own);
                        awaiting.name += AWAITS_SUFFIX;
                        awaiting.rank = None;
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

    /// Appends its frames to `added`.
    fn add_to(
        &self,
        profile: &mut Profile,
        address: u64,
        ids: &mut FunctionIds,
        sources: &Sources<'_>,
        added: &mut Vec<FrameId>,
    ) {
        let (module, frames, blocks) = match self {
            Named::Code { module, frames, blocks } => {
                (sources.modules.get(*module), frames, blocks)
            }
            Named::Plain(function, inlined) => {
                let function = profile.add_function(Function::clone(function));
                let frame = Frame { function, line: 0, inlined: *inlined, address, charged: None };
                return added.push(profile.add_frame(frame));
            }
        };
        let add = |(depth, frame): (usize, &SourceFrame)| {
            let (function, _) =
                *ids.entry(Arc::as_ptr(&frame.function).addr()).or_insert_with(|| {
                    let SourceFunction { name, file, line, is_ocaml, rank } =
                        SourceFunction::clone(&frame.function);
                    let language = if is_ocaml { Language::Ocaml } else { Language::Native };
                    let is_library = module.image().and_then(Image::tables).is_none();
                    let library = if is_library { module.name() } else { String::new() };
                    let function = Function {
                        name,
                        language,
                        file,
                        line,
                        library,
                        rank,
                        ..Default::default()
                    }
                    .in_program(&sources.programs.name(module.path()));
                    (profile.add_function(function), Arc::clone(&frame.function))
                });
            profile.add_frame(Frame {
                function,
                line: frame.line,
                inlined: depth > 0,
                address,
                charged: None,
            })
        };
        added.extend(frames.iter().enumerate().map(add));
        let innermost = profile.frame(added[added.len() - 1]);
        blocks
            .iter()
            .for_each(|&bytes| profile.add_block(innermost.function, innermost.line, bytes));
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
