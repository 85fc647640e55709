//! A recording with some of its evidence taken away, to measure how well we do without that.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use binary::Image;
use events::{Batch, CodeFile, Error, Event, NamedSamples, Source, Stack, Summary};
use object::{Object, ObjectSection};

/// What is taken away.
#[derive(Clone, Copy, Debug, Default)]
pub struct Withheld {
    /// The call frame information of OCaml functions.
    pub ocaml_cfi: bool,
    /// Every binary without frame tables, such as libc.
    pub libraries: bool,
    /// The stack beyond this many bytes. At 0, a sample is its instruction alone.
    pub stack_beyond: Option<usize>,
    /// The order of the samples, which oprofile does not keep.
    pub order: bool,
}

/// For each binary, what takes its place, if anything does.
type Replacements = Arc<Mutex<HashMap<PathBuf, Option<Result<Arc<Image>, String>>>>>;

/// A source or a batch whose events lack what is withheld.
pub(crate) struct Without<T> {
    inner: T,
    withheld: Withheld,
    replacements: Replacements,
}

impl Withheld {
    pub(crate) fn from(self, inner: Box<dyn Source>) -> Without<Box<dyn Source>> {
        Without { inner, withheld: self, replacements: Replacements::default() }
    }

    fn replacement(self, path: &Path) -> Option<Result<Arc<Image>, String>> {
        let image = Image::open(path).ok().filter(|image| image.tables().is_some());
        match image {
            Some(image) => self.ocaml_cfi.then(|| Ok(without_ocaml_cfi(path, &image))),
            None => self.libraries.then(|| Err("it is withheld".into())),
        }
    }

    fn cut(self, stack: Stack<'_>) -> Stack<'_> {
        let (Stack::Copy { registers, bytes, sampled }, Some(most)) = (stack, self.stack_beyond)
        else {
            return stack;
        };
        let counter = if registers.has(32) { 32 } else { 8 };
        match registers.iter().find(|&(number, _)| number == counter) {
            Some((_, instruction)) if most == 0 => Stack::Instruction(instruction),
            _ => Stack::Copy { registers, bytes: &bytes[..bytes.len().min(most)], sampled },
        }
    }
}

/// Each entry of `.eh_frame` has its length, an id that is 0 unless it describes a function, that function's
/// start relative to this field, and its size. A size of 0 makes it describe nothing.
fn without_ocaml_cfi(path: &Path, image: &Image) -> Arc<Image> {
    let mut bytes = std::fs::read(path).expect("the binary is there");
    let file = object::File::parse(&bytes[..]).expect("it is an ELF file");
    let section = file.section_by_name(".eh_frame").expect("it has call frame information");
    let (address, (offset, size)) =
        (section.address(), section.file_range().expect("it is stored"));
    let (entries, mut at, mut emptied) = (&mut bytes[offset as usize..][..size as usize], 0, 0);
    let field =
        |entries: &[u8], at: usize| Some(i32::from_le_bytes(*entries.get(at..)?.first_chunk()?));
    while let Some(length @ 1..) = field(entries, at) {
        let start = field(entries, at + 8)
            .map(|it| (address + at as u64 + 8).wrapping_add_signed(it.into()));
        let function = start.and_then(|start| image.function_at(start));
        if field(entries, at + 4) != Some(0) && function.is_some_and(|it| image.is_ocaml(it)) {
            entries[at + 12..at + 16].fill(0);
            emptied += 1;
        }
        at += 4 + length as usize;
    }
    assert!(emptied > 0, "{} has no CFI for OCaml functions", path.display());
    Arc::new(Image::from_bytes(bytes).expect("it is still a binary"))
}

impl Source for Without<Box<dyn Source>> {
    fn next_batch(&mut self) -> Result<Option<Box<dyn Batch>>, Error> {
        let (withheld, replacements) = (self.withheld, Arc::clone(&self.replacements));
        Ok(self
            .inner
            .next_batch()?
            .map(|inner| Box::new(Without { inner, withheld, replacements }) as _))
    }

    fn measures(&self) -> Vec<profile::Event> {
        self.inner.measures()
    }

    fn named(&self) -> Option<Arc<NamedSamples>> {
        self.inner.named()
    }

    fn is_in_order(&self) -> bool {
        self.inner.is_in_order() && !self.withheld.order
    }

    fn summary(&self) -> Result<Summary, Error> {
        self.inner.summary()
    }
}

impl Batch for Without<Box<dyn Batch>> {
    fn visit<'a>(&'a self, accept: &mut dyn FnMut(Event<'a>)) -> Result<(), Error> {
        self.inner.visit(&mut |mut event| {
            if let Event::Sample(_, stack) = &mut event {
                *stack = self.withheld.cut(*stack);
            } else if let Event::MapCode { file: Some((path, _, file)), .. } = &mut event {
                let mut known = self.replacements.lock().expect("no test has panicked");
                let replacement =
                    known.entry((*path).into()).or_insert_with(|| self.withheld.replacement(path));
                if let Some(image) = replacement {
                    *file = CodeFile::Opened(image.clone());
                }
            }
            accept(event)
        })
    }
}
