//! A snapshot together with its runtime.

use std::ops::Range;

use binary::heap::{Domain, HeapRuntime, Stack, StackWalk, Words};
use binary::{Descriptor, Image};

use crate::{Binary, Error, Memory, Place, Snapshot};

pub(crate) struct Process<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) memory: &'a Memory,
    pub(crate) program: &'a Binary,
    pub(crate) runtime: HeapRuntime,
    pub(crate) domains: Vec<Domain>,
}

impl<'a> Process<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot) -> Result<Process<'a>, Error> {
        let ((program, runtime), memory) = (Binary::program(&snapshot.binaries)?, &snapshot.memory);
        let pointers = snapshot.threads.iter().map(|thread| thread.thread_pointer);
        let domains = runtime.domains(pointers, &|address| memory.word(address))?;
        Ok(Process { snapshot, memory, program, runtime, domains })
    }

    pub(crate) fn words(&self) -> impl Words + use<'a> {
        let memory = self.memory;
        move |address| memory.word(address)
    }

    /// Whether a thread of the domain was stopped at no safe point.
    pub(crate) fn has_thread_anywhere(&self, domain: Domain) -> bool {
        let threads = self.snapshot.threads.iter().filter(|thread| thread.place == Place::Anywhere);
        let domains =
            self.runtime.domains(threads.clone().map(|it| it.thread_pointer), &self.words());
        { threads }.next().is_some() && domains.is_ok_and(|domains| domains.contains(&domain))
    }

    /// The program and its plugins.
    pub(crate) fn ocaml_binaries(&self) -> impl Iterator<Item = &'a Binary> {
        self.snapshot.binaries.iter().filter(|binary| binary.image.tables().is_some())
    }

    /// The nearest binary at or below an address, by its place among the snapshot's.
    pub(crate) fn binary_at(&self, address: u64) -> Option<usize> {
        let below =
            self.snapshot.binaries.iter().enumerate().filter(|(_, binary)| binary.bias <= address);
        below.max_by_key(|(_, binary)| binary.bias).map(|(index, _)| index)
    }

    /// The nearest image at or below an address, and the address in that image's own terms.
    pub(crate) fn locate(&self, address: u64) -> Option<(&'a Image, u64)> {
        let binary = &self.snapshot.binaries[self.binary_at(address)?];
        Some((&binary.image, address - binary.bias))
    }

    /// Passes each live value of the stack to `visit`, with the return address of its frame.
    pub(crate) fn walk(&self, stack: Stack, mut visit: impl FnMut(Option<u64>, u64)) -> StackWalk {
        let find = |pc: u64| -> Option<(&Image, Descriptor)> {
            let (image, address) = self.locate(pc)?;
            Some((image, image.descriptor(address)?))
        };
        let mut read =
            |pc, address| self.memory.word(address).into_iter().for_each(|it| visit(pc, it));
        self.runtime.walk(stack, &self.words(), &find, &mut read)
    }

    /// The mapping around an address.
    pub(crate) fn mapping_around(&self, address: u64) -> Option<Range<u64>> {
        let mappings = &self.snapshot.mappings;
        let mapping = mappings.get(mappings.partition_point(|it| it.addresses.end <= address))?;
        Some(mapping.addresses.clone()).filter(|addresses| addresses.contains(&address))
    }
}
