//! The binaries of a recording, each loaded when a sample first needs it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use binary::{Function, Image, PAGE, hex};
use events::CodeFile;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::Options;
use crate::replay::container::{self, FileId};
use crate::replay::locate::{self, Absence, Origin, Wanted};
use crate::unwind::trace::{ModuleId, Site};

/// How many missing binaries a warning names.
const NAMED_IN_WARNING: usize = 4;

/// What a recording tells of a binary, to know it again by.
#[derive(Clone, Debug, Default)]
struct Identity {
    build_id: Option<Vec<u8>>,
    /// The part of the file that was mapped as code.
    mapped: Range<u64>,
    /// When the recording ended.
    recorded_at: Option<SystemTime>,
    /// The file that the process sees at the path, if that is another than ours.
    in_container: Option<PathBuf>,
}

impl Identity {
    fn check(&self, image: &Image, path: &Path, origin: Origin) -> Result<(), String> {
        if let Some(recorded) = &self.build_id {
            return match image.build_id() {
                Some(actual) if locate::is_same_build(recorded, actual) => Ok(()),
                actual => Err(format!(
                    "its build id is {} and the recording's is {}",
                    actual.map_or("missing".into(), hex),
                    hex(recorded)
                )),
            };
        }
        let segment =
            image.code_segment(self.mapped.clone()).ok_or("its code is laid out differently")?;
        let is_same_size = segment.file.end.next_multiple_of(PAGE) == self.mapped.end;
        let modified = path.metadata().and_then(|metadata| metadata.modified()).ok();
        match origin {
            Origin::Cached => Err("the recording has no build id to choose it by".into()),
            Origin::Possible if !is_same_size => Err("its code has another size".into()),
            Origin::InPlace if self.recorded_at.is_some_and(|end| modified > Some(end)) => {
                Err("it was written after the recording and has no recorded build id".into())
            }
            _ => Ok(()),
        }
    }
}

pub(crate) struct Module {
    pub(crate) id: ModuleId,
    path: PathBuf,
    identity: Identity,
    options: Arc<Options>,
    image: OnceLock<Result<Arc<Image>, Absence>>,
    /// The source read the very file that was mapped.
    is_certain: bool,
    /// The samples showed that the image is of another build after all.
    is_disproved: AtomicBool,
}

impl Module {
    pub(crate) fn image(&self) -> Option<&Image> {
        let load = || {
            let check =
                |image: &Image, path: &Path, origin| self.identity.check(image, path, origin);
            let Identity { build_id, in_container, .. } = &self.identity;
            let (build_id, in_containers) = (build_id.as_deref(), in_container.as_slice());
            locate::find(
                &self.options,
                &Wanted { path: &self.path, build_id, in_containers },
                check,
            )
            .map(Arc::new)
        };
        self.image
            .get_or_init(load)
            .as_deref()
            .ok()
            .filter(|_| !self.is_disproved.load(Ordering::Relaxed))
    }

    /// Its path in the recording.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn was_sought(&self) -> bool {
        self.image.get().is_some()
    }

    /// The file's name without its directory, or a name such as `[vdso]`.
    pub(crate) fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Whether there ever was such a file.
    fn is_file(&self) -> bool {
        let path = self.path.to_string_lossy();
        !path.is_empty()
            && !path.starts_with('[')
            && !path.starts_with("anon ")
            && !["//anon", "/memfd:", "/anon_hugepage", "/dev/", "/SYSV"]
                .iter()
                .any(|p| path.starts_with(p))
            && !path.ends_with(".map")
    }
}

/// Reads an image's tables side by side, and not each when it is first needed.
pub(crate) fn prepare(image: &Image, needs_callers: bool) {
    let tables = || Image::PREPARATIONS.par_iter().for_each(|prepare| prepare(image));
    rayon::join(|| needs_callers.then(|| image.prepare_callers()), tables);
}

/// A path, its build id, the address of the opened image, and a container's own file.
type FileKey = (PathBuf, Option<Vec<u8>>, usize, Option<FileId>);

#[derive(Clone)]
pub(crate) struct Modules {
    options: Arc<Options>,
    all: Vec<Arc<Module>>,
    by_file: FxHashMap<FileKey, ModuleId>,
}

/// Gives access to the binaries that sites refer to.
pub(crate) trait Binaries {
    fn image(&self, module: ModuleId) -> Option<&Image>;

    /// The symbol of a [`Site::Printed`].
    fn printed(&self, _frame: u32) -> &str {
        ""
    }

    fn function_at(&self, site: Site) -> Option<(ModuleId, &Image, Function)> {
        let (module, address) = site.code()?;
        let image = self.image(module)?;
        Some((module, image, image.function_at(address)?))
    }
}

impl Binaries for Modules {
    fn image(&self, module: ModuleId) -> Option<&Image> {
        self.get(module).image()
    }
}

impl Modules {
    pub(crate) fn new(options: &Options) -> Modules {
        Modules {
            options: Arc::new(options.clone()),
            all: Vec::new(),
            by_file: FxHashMap::default(),
        }
    }

    /// The module for a file of which this range is mapped. One that must be looked for is not looked for yet.
    pub(crate) fn mapped(
        &mut self,
        pid: u32,
        path: &Path,
        mapped: Range<u64>,
        file: CodeFile<'_>,
    ) -> Arc<Module> {
        let is_recorded = matches!(file, CodeFile::Recorded { .. });
        let (file_id, in_container) =
            is_recorded.then(|| container::file(pid, path)).flatten().unzip();
        let (identity, image) = match file {
            CodeFile::Recorded { build_id, recorded_at } => {
                let build_id = build_id.map(Vec::from);
                (Identity { build_id, mapped, recorded_at, in_container }, None)
            }
            CodeFile::Opened(image) => {
                (Identity::default(), Some(image.map_err(Absence::Unreadable)))
            }
        };
        let opened_at = image.iter().flatten().next().map_or(0, |image| Arc::as_ptr(image).addr());
        let key = (path.to_owned(), identity.build_id.clone(), opened_at, file_id);
        let id = self
            .by_file
            .get(&key)
            .copied()
            .unwrap_or_else(|| self.push(path, identity, image, opened_at != 0));
        self.by_file.insert(key, id);
        Arc::clone(self.get(id))
    }

    /// A module for a file that the caller has looked for.
    pub(crate) fn found(&mut self, path: &Path, image: Result<Image, Absence>) -> ModuleId {
        self.push(path, Identity::default(), Some(image.map(Arc::new)), false)
    }

    fn push(
        &mut self,
        path: &Path,
        identity: Identity,
        image: Option<Result<Arc<Image>, Absence>>,
        is_certain: bool,
    ) -> ModuleId {
        let image = image.map_or_else(OnceLock::new, OnceLock::from);
        let id = ModuleId(self.all.len() as u32);
        let (path, options) = (path.to_owned(), Arc::clone(&self.options));
        self.all.push(Arc::new(Module {
            id,
            path,
            identity,
            options,
            image,
            is_certain,
            is_disproved: false.into(),
        }));
        id
    }

    pub(crate) fn get(&self, id: ModuleId) -> &Arc<Module> {
        &self.all[id.0 as usize]
    }

    pub(crate) fn calls_closure(&self, site: Site) -> bool {
        matches!(site, Site::Return(module, address) if self.get(module).image().is_some_and(|i| i.calls_closure(address)))
    }

    /// Gives up each image without a build id in which sampled addresses are not instructions.
    /// In another build of the program, about two addresses in three are inside an instruction.
    pub(crate) fn disprove(&self, sites: impl Iterator<Item = Site>) {
        const ENOUGH: u32 = 200;
        let mut tallies: Vec<(u32, u32)> = vec![(0, 0); self.all.len()];
        for site in sites {
            let Site::Instruction(id, address) = site else { continue };
            let (checked, wrong) = &mut tallies[id.0 as usize];
            if *checked < ENOUGH
                && self.get(id).identity.build_id.is_none()
                && !self.get(id).is_certain
                && let Some((_, image, function)) = self.function_at(site)
            {
                *checked += 1;
                *wrong += u32::from(!image.is_instruction(function, address));
            }
        }
        for (module, (checked, wrong)) in self.all.iter().zip(tallies) {
            if wrong >= 2 && wrong * 20 >= checked {
                let path = module.path.display();
                log::debug!(
                    "not using the binary for {path}: {wrong} of {checked} sampled addresses are no instructions of it"
                );
                module.is_disproved.store(true, Ordering::Relaxed);
            }
        }
    }

    fn sought(&self) -> impl Iterator<Item = &Arc<Module>> {
        self.all.iter().filter(|module| module.was_sought())
    }

    /// The binaries that samples needed, and that we have.
    pub(crate) fn images(&self) -> impl Iterator<Item = &Image> {
        self.sought().filter_map(|module| module.image())
    }

    /// The recorded paths of the binaries that samples needed, and that hold an OCaml runtime.
    pub(crate) fn programs(&self) -> impl Iterator<Item = &Path> {
        self.sought()
            .filter(|module| module.image().and_then(Image::runtime).is_some())
            .map(|m| m.path())
    }

    /// Where the OCaml binaries were when they were recorded.
    pub(crate) fn directories(&self) -> Vec<String> {
        let loaded = self.sought().filter(|m| m.image().and_then(Image::tables).is_some());
        let directories = loaded
            .filter_map(|module| module.path.parent())
            .map(|path| path.to_string_lossy().into_owned());
        directories
            .filter(|directory| !directory.is_empty())
            .collect::<indexmap::IndexSet<String>>()
            .into_iter()
            .collect()
    }

    pub(crate) fn has_disproved(&self) -> bool {
        self.all.iter().any(|module| module.is_disproved.load(Ordering::Relaxed))
    }

    /// Whether a binary that samples needed is absent, while none that we have holds OCaml code.
    pub(crate) fn lacks_program(&self) -> bool {
        let needed = || self.sought().filter(|module| module.is_file());
        needed().any(|module| module.image().is_none())
            && needed().all(|m| m.image().and_then(Image::tables).is_none())
    }

    /// What is wrong with the binaries that samples needed.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let mut missing = Vec::new();
        for module in self.all.iter().filter(|module| module.is_file()) {
            let path = module.path.display();
            let refusal = |file: &Path, why: &str| {
                let place =
                    if file == module.path { String::new() } else { format!(" for {path}") };
                format!(
                    "not using {}{place}: {why}. Pass the recorded build with --binary, or record again",
                    file.display()
                )
            };
            match module.image.get() {
                None => {}
                Some(Err(Absence::NotFound)) => missing.push(path.to_string()),
                Some(Err(Absence::Refused(file, why))) => warnings.push(refusal(file, why)),
                Some(Err(Absence::Unreadable(why))) => warnings.push(format!(
                    "cannot read {path}: {why}; its functions have no names. \
                     Make it readable, and record again"
                )),
                Some(Ok(image)) if module.image().is_none() => {
                    let why =
                        "the sampled addresses are not its instructions, so it is another build";
                    warnings.push(refusal(image.path(), why));
                }
                Some(Ok(image)) => warnings.extend(image.read_tables().err().map(|layout| {
                    format!(
                        "{path}: {layout}; it is unwound as if it were C, without OCaml's lines"
                    )
                })),
            }
        }
        if !missing.is_empty() {
            let more = missing.len().saturating_sub(NAMED_IN_WARNING);
            missing.truncate(NAMED_IN_WARNING);
            let more = if more > 0 { format!(" and {more} more") } else { String::new() };
            warnings.push(format!(
                "cannot find {}{more}, here or in perf's build-id cache; pass a copy with --binary, \
                 or a copy of the recording machine's files with --symfs",
                missing.join(", ")
            ));
        }
        warnings
    }
}
