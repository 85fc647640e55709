//! From a tree of sites to a profile of named frames. Each distinct site is named once.

use std::cell::OnceCell;

use binary::{Image, Namer, SourceFrame, SourceFunction};
use profile::{
    Estimated, Event, Frame, FrameId, Function, Language, Marker, NodeId, Profile, Sample, Thread,
};
use rustc_hash::FxHashMap;

use crate::collect::Collector;
use crate::kernel::{Kernel, KernelSymbols};
use crate::modules::{ModuleId, Modules};
use crate::trace::Site;
use crate::{Options, estimate};

/// All that sites refer to.
pub(crate) struct Sources<'a> {
    pub(crate) modules: &'a Modules,
    pub(crate) kernel: &'a Kernel,
    /// For each frame of a text: its function, and whether perf showed it as inlined.
    pub(crate) printed: &'a [(Function, bool)],
    pub(crate) threads: &'a [Thread],
}

struct Symbolizer<'a> {
    sources: &'a Sources<'a>,
    options: &'a Options,
    profile: Profile,
    namers: FxHashMap<ModuleId, Namer<'a>>,
    kernel: OnceCell<KernelSymbols>,
    /// By site id.
    frames: Vec<Box<[FrameId]>>,
}

/// The profile of the samples of `events[chosen]`, with their estimates.
pub(crate) fn to_profile(
    collector: &mut Collector,
    events: &[Event],
    chosen: u32,
    sources: &Sources<'_>,
    options: &Options,
) -> Profile {
    let profile = Profile::new(events[chosen as usize].clone());
    let (namers, kernel, frames) = Default::default();
    let mut symbolizer = Symbolizer { sources, options, profile, namers, kernel, frames };
    let observed: Vec<Site> = collector.forest.sites.iter().copied().collect();
    rayon::join(
        || symbolizer.name(observed),
        || estimate::complete(collector, chosen, sources.modules, options),
    );
    let forest = &collector.forest;
    symbolizer.name(forest.sites.iter().skip(symbolizer.frames.len()).copied());
    // For each node, its node in the profile and that one's depth. Only the root's depth is 0.
    let mut nodes: Vec<(NodeId, u32)> = vec![(NodeId::ROOT, 0); forest.node_count()];
    let mut threads = vec![None; sources.threads.len()];
    let mut new_nodes = Vec::new();
    let has_disproved = sources.modules.has_disproved();
    for sample in &collector.samples {
        new_nodes
            .extend(forest.ancestry(sample.leaf).take_while(|node| nodes[node.index()].1 == 0));
        let (mut stack, mut depth) =
            nodes[new_nodes.last().map_or(sample.leaf, |&node| forest.caller(node)).index()];
        for node in new_nodes.drain(..).rev() {
            if has_disproved
                && forest
                    .site(node)
                    .code()
                    .is_some_and(|(module, _)| sources.modules.get(module).image().is_none())
            {
                // This frame's callers were found with a binary that proved to be the wrong one.
                let unknown = symbolizer.profile.add_marker(Marker::UnknownCaller);
                stack = symbolizer.profile.tree.child(NodeId::ROOT, unknown);
            }
            let frames = &symbolizer.frames[forest.site_id(node) as usize];
            stack = symbolizer.profile.tree.extend(stack, frames.iter().copied());
            depth += frames.len() as u32;
            nodes[node.index()] = (stack, depth);
        }
        let distance = |node: NodeId| depth - nodes[node.index()].1;
        let mut estimated = match (sample.last_observed, sample.observed_again) {
            (NodeId::ROOT, _) => Estimated::NONE,
            (last, _) if forest.caller(last) == forest.unknown => Estimated::NONE,
            (last, NodeId::ROOT) => Estimated::beyond(distance(forest.caller(last))),
            (last, again) => {
                Estimated { start: distance(forest.caller(last)), end: distance(again) }
            }
        };
        let (profile, tag) = (&mut symbolizer.profile, sample.tag);
        if let Some(kind) = tag.memory {
            let marker = profile.add_marker(Marker::Memory(kind));
            stack = profile.tree.child(stack, marker);
            if !estimated.is_empty() {
                estimated =
                    Estimated { start: estimated.start + 1, end: estimated.end.saturating_add(1) };
            }
        }
        let thread = *threads[tag.thread as usize].get_or_insert_with(|| {
            profile.add_thread(sources.threads[tag.thread as usize].clone())
        });
        profile.samples.push(Sample {
            stack,
            estimated,
            thread,
            weight: tag.weight,
            count: tag.count,
            time: tag.time,
        });
    }
    symbolizer.profile.directories = sources.modules.directories();
    symbolizer.profile
}

impl<'a> Symbolizer<'a> {
    fn name(&mut self, sites: impl IntoIterator<Item = Site>) {
        for site in sites {
            let frames = self.frames(site).into();
            self.frames.push(frames);
        }
    }

    /// The site's frame, then any that were inlined into it.
    fn frames(&mut self, site: Site) -> Vec<FrameId> {
        let named =
            |name: &str, language| Function { name: name.into(), language, ..Function::default() };
        let (function, inlined, address) = match site {
            Site::Instruction(module, address)
            | Site::Return(module, address)
            | Site::Block(module, address, _) => match self.sources.modules.function_at(site) {
                Some((image, function)) => {
                    return self.code_frames(site, module, image, function);
                }
                None => (self.unnamed(module), false, address),
            },
            Site::Opaque(module) => (self.unnamed(module), false, 0),
            Site::Printed(frame) => {
                let (function, inlined) = self.sources.printed[frame as usize].clone();
                (function, inlined, 0)
            }
            Site::Kernel(address) => {
                let kernel = self.kernel.get_or_init(|| self.sources.kernel.symbols(self.options));
                (
                    named(kernel.name(address).unwrap_or("[kernel]"), Language::Kernel),
                    false,
                    address,
                )
            }
            Site::Unmapped => (named("[unknown]", Language::Native), false, 0),
            Site::Marker(marker) => (marker.into(), false, 0),
        };
        let function = self.profile.add_function(function);
        vec![self.profile.add_frame(Frame { function, line: 0, inlined, address })]
    }

    fn unnamed(&self, module: ModuleId) -> Function {
        Function {
            name: bracketed(&self.sources.modules.get(module).name()),
            ..Function::default()
        }
    }

    fn code_frames(
        &mut self,
        site: Site,
        module: ModuleId,
        image: &'a Image,
        code: binary::Function,
    ) -> Vec<FrameId> {
        let namer = self.namers.entry(module).or_insert_with(|| Namer::new(image));
        let (mut frames, address) = match site {
            Site::Return(_, address) => (namer.call_frames(code, address, None), address),
            Site::Block(_, address, block) => {
                (namer.call_frames(code, address, Some(block)), address)
            }
            _ => {
                let address = site.code().map_or(0, |(_, address)| address);
                (
                    vec![SourceFrame {
                        function: namer.function(code).clone(),
                        line: namer.line(code, address),
                    }],
                    address,
                )
            }
        };
        if self.options.no_inline {
            frames.truncate(1);
        }
        let module = self.sources.modules.get(module).name();
        let own_name = &mut frames[0].function.name;
        if self.options.raw_names {
            *own_name = namer.raw_name(code).unwrap_or_default();
        }
        if own_name.is_empty() {
            *own_name = format!("[{}+{:#x}]", module.trim_matches(['[', ']']), code.start);
        }
        let library = if image.tables().is_some() { String::new() } else { module };
        let add = |(depth, frame): (usize, SourceFrame)| {
            let SourceFunction { name, file, line, is_ocaml, rank } = frame.function;
            let language = if is_ocaml { Language::Ocaml } else { Language::Native };
            let function = self.profile.add_function(Function {
                name,
                language,
                file,
                line,
                library: library.clone(),
                rank,
            });
            self.profile.add_frame(Frame {
                function,
                line: frame.line,
                inlined: depth > 0,
                address,
            })
        };
        let frames: Vec<FrameId> = frames.into_iter().enumerate().map(add).collect();
        let innermost = self.profile.frame(frames[frames.len() - 1]);
        let sizes = match site {
            Site::Return(..) => image.block_sizes(address),
            Site::Block(.., block) => vec![image.block_sizes(address)[usize::from(block)]],
            _ => Vec::new(),
        };
        sizes
            .into_iter()
            .for_each(|bytes| self.profile.add_block(innermost.function, innermost.line, bytes));
        frames
    }
}

/// What stands for an unknown function of this binary: `[libc.so.6]`.
pub(crate) fn bracketed(binary: &str) -> String {
    format!("[{}]", if binary.is_empty() { "unknown" } else { binary.trim_matches(['[', ']']) })
}
