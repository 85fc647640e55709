//! Finding a report's functions in their binaries.

use std::path::Path;

use binary::runtime_names::START_PROGRAM;
use binary::{Function, Image, SymbolName, readable_names};
use events::{NamedSamples, Symbol};
use indexmap::IndexMap;
use profile::Language;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Options;
use crate::naming::programs::Programs;
use crate::naming::sites::bracketed;
use crate::replay::locate::{self, Origin, Wanted};
use crate::replay::modules::Modules;
use crate::unwind::trace::{ModuleId, Site};

pub(crate) struct Placed {
    modules: Modules,
    /// For each symbol, its binary and its code there. A binary without symbols has no one function.
    code: Vec<Option<(ModuleId, Option<Function>)>>,
    /// For each symbol, the function as the report has it. The last one is `caml_start_program`.
    pub(crate) printed: Vec<(profile::Function, bool)>,
}

fn is_ocaml(symbol: &Symbol) -> bool {
    SymbolName::parse(&symbol.name).is_some()
}

/// The function of each symbol, where the image has one of that name at that address.
fn functions(image: &Image, symbols: &[&Symbol]) -> Vec<Option<Function>> {
    let mut by_name: FxHashMap<_, Vec<Function>> = FxHashMap::default();
    image
        .function_symbols()
        .for_each(|(function, name)| by_name.entry(name).or_default().push(function));
    let find = |symbol: &&Symbol| match (
        by_name.get(symbol.name.as_str()).map(Vec::as_slice),
        symbol.address,
    ) {
        (Some(namesakes), Some(address)) => {
            namesakes.iter().copied().find(|function| function.start == address)
        }
        (Some(&[only]), None) => Some(only),
        // We may have a stripped copy, or the report a demangled name.
        (None, Some(address)) if !is_ocaml(symbol) => {
            image.function_at(address).filter(|f| f.start == address)
        }
        _ => None,
    };
    symbols.iter().map(find).collect()
}

fn check(image: &Image, symbols: &[&Symbol], origin: Origin) -> Result<(), String> {
    let found = functions(image, symbols);
    if let Some((symbol, _)) =
        symbols.iter().zip(&found).find(|(symbol, found)| is_ocaml(symbol) && found.is_none())
    {
        return Err(format!(
            "it lacks {} or has it elsewhere, so it is another build",
            symbol.name
        ));
    }
    let has_names = symbols.iter().any(|symbol| !symbol.name.is_empty());
    match origin {
        Origin::Cached if !symbols.iter().any(|symbol| is_ocaml(symbol)) => {
            Err("nothing shows it to be this build".into())
        }
        Origin::Possible
            if !has_names && symbols.iter().any(|symbol| symbol.image.contains(".so")) =>
        {
            Err("it is not that library".into())
        }
        _ => Ok(()),
    }
}

impl Placed {
    pub(crate) fn find(
        all: &[Symbol],
        samples: &NamedSamples,
        modules: &mut Modules,
        options: &Options,
    ) -> Placed {
        let mut by_image: IndexMap<&str, Vec<usize>> = IndexMap::new();
        for (index, symbol) in all.iter().enumerate().filter(|(_, symbol)| !symbol.is_kernel) {
            by_image.entry(&symbol.image).or_default().push(index);
        }
        let detailed: FxHashSet<usize> = samples
            .samples
            .iter()
            .filter(|s| s.address.is_some())
            .map(|s| samples.paths.label(s.stack) as usize)
            .collect();
        let mut code = vec![None; all.len()];
        let mut ocaml_images = FxHashSet::default();
        for (&path, indices) in &by_image {
            let symbols: Vec<&Symbol> = indices.iter().map(|&index| &all[index]).collect();
            let is_stripped =
                indices.iter().any(|index| all[*index].name.is_empty() && detailed.contains(index));
            if symbols.iter().any(|symbol| is_ocaml(symbol)) {
                ocaml_images.insert(path);
            } else if !is_stripped {
                // A C library with symbols would add nothing to what the report says of it.
                continue;
            }
            let path = Path::new(if path.is_empty() { "the program" } else { path });
            let module = modules.found(
                path,
                locate::find(options, &Wanted::at(path), |image, _, origin| {
                    check(image, &symbols, origin)
                }),
            );
            let Some(image) = modules.get(module).image() else { continue };
            for ((&index, symbol), function) in
                indices.iter().zip(&symbols).zip(functions(image, &symbols))
            {
                code[index] =
                    (function.is_some() || symbol.name.is_empty()).then_some((module, function));
            }
        }
        let symbols: Vec<&str> = all.iter().map(|symbol| symbol.name.as_str()).collect();
        let names = if options.raw_names {
            symbols.iter().map(|&name| name.into()).collect()
        } else {
            readable_names(&symbols)
        };
        let programs: Programs = ocaml_images.iter().map(Path::new).collect();
        let function = |(symbol, name): (&Symbol, String)| {
            let binary = symbol.image.rsplit('/').next().unwrap_or_default();
            let language = if symbol.is_kernel {
                Language::Kernel
            } else if is_ocaml(symbol) {
                Language::Ocaml
            } else {
                Language::Native
            };
            let is_library = language == Language::Native
                && !name.is_empty()
                && !ocaml_images.contains(symbol.image.as_str());
            let name = if name.is_empty() { bracketed(binary) } else { name };
            let library = if is_library { binary.into() } else { String::new() };
            let (file, line) = (symbol.file.clone(), symbol.line);
            let function =
                profile::Function { name, language, file, line, library, ..Default::default() };
            (function.in_program(&programs.name(Path::new(&symbol.image))), false)
        };
        let root = profile::Function { name: START_PROGRAM.into(), ..Default::default() };
        let placed = Placed {
            modules: modules.clone(),
            code,
            printed: all.iter().zip(names).map(function).chain([(root, false)]).collect(),
        };
        let detailed = samples.samples.iter().filter(|sample| sample.address.is_some());
        modules.disprove(detailed.map(|s| placed.sampled(samples.paths.label(s.stack), s.address)));
        placed
    }

    pub(crate) fn root(&self) -> Site {
        Site::Printed(self.printed.len() as u32 - 1)
    }

    pub(crate) fn function(&self, symbol: u32) -> Option<(ModuleId, &Image, Function)> {
        let (module, function) = self.code[symbol as usize]?;
        Some((module, self.modules.get(module).image()?, function?))
    }

    /// The function's first instruction.
    pub(crate) fn start(&self, symbol: u32) -> Site {
        let function = self.function(symbol);
        function.map_or(Site::Printed(symbol), |(module, _, function)| {
            Site::Instruction(module, function.start)
        })
    }

    pub(crate) fn sampled(&self, symbol: u32, address: Option<u64>) -> Site {
        let instruction = || {
            let ((module, function), address) = self.code[symbol as usize].zip(address)?;
            let image = self.modules.get(module).image()?;
            let address = match function {
                Some(function) => Some(address).filter(|&address| function.contains(address))?,
                None => image.code_segment(address..address.checked_add(1)?)?.address_of(address),
            };
            Some(Site::Instruction(module, address))
        };
        instruction().unwrap_or_else(|| self.start(symbol))
    }
}
