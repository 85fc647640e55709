//! Which binary is mapped where in one process at one time.

use std::sync::{Arc, OnceLock};

use binary::Image;

use crate::replay::modules::{Binaries, Module};
use crate::unwind::trace::{ModuleId, Site};

/// No binary spans more than this, because code reaches its data with 32-bit offsets.
const LARGEST_BINARY: u64 = 1 << 31;

#[derive(Clone)]
struct Region {
    start: u64,
    end: u64,
    /// Where in the file `start` is.
    offset: u64,
    module: Arc<Module>,
    /// What to take from an address here to get the link-time one.
    bias: OnceLock<Option<u64>>,
}

/// The executable mappings, sorted and disjoint.
#[derive(Clone, Default)]
pub(crate) struct AddressSpace(Vec<Region>);

/// A mapping, with its binary loaded.
#[derive(Clone, Copy)]
pub(crate) struct Mapped<'a> {
    start: u64,
    end: u64,
    pub(crate) module: ModuleId,
    /// The image and its load bias.
    pub(crate) image: Option<(&'a Image, u64)>,
}

impl Mapped<'_> {
    pub(crate) fn contains(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }

    pub(crate) fn site(&self, address: u64, is_return: bool) -> Site {
        match self.image {
            Some((_, bias)) if is_return => Site::Return(self.module, address.wrapping_sub(bias)),
            Some((_, bias)) => Site::Instruction(self.module, address.wrapping_sub(bias)),
            None => Site::Opaque(self.module),
        }
    }
}

impl AddressSpace {
    pub(crate) fn overlaps(&self, start: u64, end: u64) -> bool {
        let next = self.0.partition_point(|region| region.end <= start);
        self.0.get(next).is_some_and(|region| region.start < end)
    }

    /// Replaces whatever is in the range, with a part of a binary or with no code.
    pub(crate) fn map(&mut self, start: u64, end: u64, file: Option<(Arc<Module>, u64)>) {
        let first = self.0.partition_point(|region| region.end <= start);
        let last = self.0.partition_point(|region| region.start < end).max(first);
        let covered = &self.0[first..last];
        let before = (covered.first().filter(|region| region.start < start))
            .map(|region| Region { end: start, ..region.clone() });
        let after = covered.last().filter(|region| region.end > end).map(|region| Region {
            start: end,
            offset: region.offset.wrapping_add(end - region.start),
            ..region.clone()
        });
        let new = file.map(|(module, offset)| Region {
            start,
            end,
            offset,
            module,
            bias: OnceLock::new(),
        });
        self.0.splice(first..last, [before, new, after].into_iter().flatten());
    }

    fn region(&self, address: u64) -> Option<&Region> {
        self.0
            .get(self.0.partition_point(|region| region.end <= address))
            .filter(|region| region.start <= address)
    }

    pub(crate) fn find(&self, address: u64) -> Option<Mapped<'_>> {
        self.region(address).map(Region::load)
    }

    /// The binary at the address, if it has not been looked for yet.
    pub(crate) fn unloaded(&self, address: u64) -> Option<&Module> {
        self.region(address).map(|region| &*region.module).filter(|module| !module.was_sought())
    }

    /// The only mapping whose binary can have its data at the address: data follows code.
    pub(crate) fn owner_of_data(&self, address: u64) -> Option<Mapped<'_>> {
        let before = self.0[..self.0.partition_point(|region| region.start <= address)].last()?;
        (address - before.start < LARGEST_BINARY).then(|| before.load())
    }

    fn module(&self, id: ModuleId) -> Option<&Module> {
        self.0.iter().map(|region| &*region.module).find(|module| module.id == id)
    }

    /// Whether the site is in an OCaml plugin that we lack.
    pub(crate) fn is_plugin(&self, site: Site) -> bool {
        matches!(site, Site::Opaque(id) if self.module(id).is_some_and(|m| m.name().ends_with(".cmxs")))
    }

    /// The site of an instruction, or of a return address.
    pub(crate) fn site(&self, address: u64, is_return: bool) -> Site {
        let mapped = self.find(address.wrapping_sub(is_return.into()));
        mapped.map_or(Site::Unmapped, |mapped| mapped.site(address, is_return))
    }
}

impl Region {
    fn load(&self) -> Mapped<'_> {
        let image = self.module.image().and_then(|image| {
            let bias = self.bias.get_or_init(|| {
                let offsets = self.offset..self.offset.saturating_add(self.end - self.start);
                let link_address = image.code_segment(offsets)?.address_of(self.offset);
                Some(self.start.wrapping_sub(link_address))
            });
            Some((image, (*bias)?))
        });
        Mapped { start: self.start, end: self.end, module: self.module.id, image }
    }
}

impl Binaries for AddressSpace {
    fn image(&self, module: ModuleId) -> Option<&Image> {
        self.module(module)?.image()
    }
}
