//! The places outside the heap that keep values alive, apart from the stacks.

use super::blocks::Header;
use super::{Damage, Domain, Generation, HeapRuntime, Words, field, list};

/// In OCaml 5's `Caml_state`, `ephe_info` and `final_info` lie this far after `local_roots`.
const EPHEMERON_INFO: u64 = 8;
const FINALISER_INFO: u64 = 16;
/// The offsets in `caml_final_info` of its tables `first` and `last`, and of `todo_head`.
const FINALISER_TABLES: [u64; 2] = [0, 40];
const PENDING_FINALISERS: u64 = 80;

/// No table of roots has more entries, and to walk a damaged one of any size would take too long.
const MAX_ENTRIES: u64 = 1 << 28;
/// A finaliser's function, value and offset.
const FINALISER_BYTES: u64 = 24;

/// What kind of root an address is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    /// A field of the static block at this address, which is a unit's.
    Global(u64),
    /// C code has registered it.
    CGlobal,
    /// It is a variable of a C function that is running.
    CLocal,
    /// It is a finaliser's function, or a value that waits for its finaliser.
    Finaliser,
    /// It is a thread's descriptor or last exception.
    Thread,
}

/// The offsets in a thread's record of its C variables and its last exception.
const THREAD_FIELDS_4: (u64, u64) = (64, 88);
const THREAD_FIELDS_5: (u64, u64) = (48, 72);

/// The addresses of an array's entries, up to the first that is null.
fn until_null(memory: &impl Words, array: u64) -> impl Iterator<Item = u64> {
    (0..MAX_ENTRIES).map_while(move |index| field(memory, array, 8 * index).filter(|&it| it != 0))
}

impl HeapRuntime {
    /// Passes the address of each root to `visit`, globals first.
    pub fn roots(
        &self,
        domains: &[Domain],
        memory: &impl Words,
        visit: &mut impl FnMut(Root, u64),
    ) -> Result<(), Damage> {
        self.global_roots(memory, visit).ok_or(Damage("the list of modules"))?;
        self.c_roots(domains, memory, visit).ok_or(Damage("a list of C roots"))?;
        self.finalisers(domains, memory, visit).ok_or(Damage("a table of finalisers"))
    }

    fn global_roots(&self, memory: &impl Words, visit: &mut impl FnMut(Root, u64)) -> Option<()> {
        let mut units: Vec<u64> = until_null(memory, self.globals).collect();
        let is_unit =
            |unit: u64| until_null(memory, unit).next().is_some_and(|it| memory(it).is_some());
        // The function that registers a plugin uses a lock too, which is no such list.
        for plugins in self.plugins.iter().filter_map(|&head| list(memory, head, 8)) {
            units.extend(plugins.into_iter().filter_map(memory).filter(|&unit| is_unit(unit)));
        }
        for block in units.into_iter().flat_map(|unit| until_null(memory, unit)) {
            let fields = Header(memory(block.wrapping_sub(8))?).fields();
            field(memory, block.wrapping_sub(8), 8 * fields).filter(|_| fields < MAX_ENTRIES)?;
            (0..fields).for_each(|index| visit(Root::Global(block), block + 8 * index));
        }
        Some(())
    }

    fn c_roots(
        &self,
        domains: &[Domain],
        memory: &impl Words,
        visit: &mut impl FnMut(Root, u64),
    ) -> Option<()> {
        for head in self.c_globals {
            for cell in list(memory, head, 16)? {
                visit(Root::CGlobal, memory(cell)?);
            }
        }
        let (locals, exception) = match self.generation {
            Generation::Four { .. } => THREAD_FIELDS_4,
            Generation::Five { .. } => THREAD_FIELDS_5,
        };
        for &domain in domains {
            let mut heads = vec![domain.state.checked_add(self.layout.local_roots)?];
            for (thread, is_current) in self.threads(domain, memory) {
                visit(Root::Thread, thread);
                if !is_current {
                    visit(Root::Thread, thread + exception);
                    heads.push(thread + locals);
                }
            }
            // A thread that was not stopped at a safe point may be just adding to its list.
            for block in heads.into_iter().filter_map(|head| list(memory, head, 0)).flatten() {
                let (tables, items) = (field(memory, block, 8)?.min(5), field(memory, block, 16)?);
                for table in (0..tables).filter_map(|index| field(memory, block, 24 + 8 * index)) {
                    let addresses = (0..items).map_while(|index| table.checked_add(8 * index));
                    addresses
                        .take_while(|&at| memory(at).is_some())
                        .for_each(|at| visit(Root::CLocal, at));
                }
            }
        }
        Some(())
    }

    /// The records of the domain's threads, and whether each is the one whose state `Caml_state` holds.
    /// There are none unless the program uses `Thread`.
    pub(super) fn threads(&self, domain: Domain, memory: &impl Words) -> Vec<(u64, bool)> {
        let table = |variable: u64| match self.layout.is_thread_table_allocated {
            true => memory(variable),
            false => Some(variable),
        };
        let entry = |&variable: &u64| {
            field(memory, table(variable)?, domain.index * self.layout.thread_entry)
        };
        let ring = |first: u64| {
            let ring = super::cells(memory, first, |thread| thread.wrapping_add(8))?;
            let mut pairs = ring.iter().zip(ring.iter().cycle().skip(1));
            let is_linked = pairs.all(|(&thread, &next)| field(memory, next, 16) == Some(thread));
            (is_linked && !ring.is_empty()).then_some(ring)
        };
        // In OCaml 4 the current thread may have ended, and then another variable leads to the ring.
        let current = self.threads.first().and_then(entry);
        let ring = self.threads.iter().filter_map(entry).find_map(ring).unwrap_or_default();
        ring.into_iter().map(|thread| (thread, Some(thread) == current)).collect()
    }

    fn finalisers(
        &self,
        domains: &[Domain],
        memory: &impl Words,
        visit: &mut impl FnMut(Root, u64),
    ) -> Option<()> {
        let (mut tables, mut pending) = (Vec::new(), Vec::new());
        // A table has its entries, two counts and its capacity.
        let read_table = |table: u64| {
            let [entries, old, count, capacity] =
                [0, 8, 16, 24].map(|offset| field(memory, table, offset));
            let is_sane = old <= count && count <= capacity && capacity < Some(MAX_ENTRIES);
            memory(entries?).filter(|_| is_sane).and(entries.zip(count))
        };
        match &self.generation {
            Generation::Four { finalisers, .. } => {
                for &variable in finalisers {
                    match read_table(variable) {
                        Some(table) => tables.push(table),
                        None => pending.extend(list(memory, variable, 0).unwrap_or_default()),
                    }
                }
            }
            Generation::Five { .. } => {
                for domain in domains {
                    let info =
                        field(memory, domain.state, self.layout.local_roots + FINALISER_INFO)?;
                    tables.extend(
                        FINALISER_TABLES
                            .into_iter()
                            .filter_map(|at| read_table(info.wrapping_add(at))),
                    );
                    pending.extend(
                        list(memory, info.wrapping_add(PENDING_FINALISERS), 0).unwrap_or_default(),
                    );
                }
            }
        }
        for (entries, count) in tables {
            (0..count).for_each(|index| visit(Root::Finaliser, entries + FINALISER_BYTES * index));
        }
        for batch in pending {
            let count = u64::from(field(memory, batch, 8)? as u32);
            let entries = (0..count).map(|index| batch + 16 + FINALISER_BYTES * index);
            for entry in entries.take_while(|&entry| memory(entry).is_some()) {
                visit(Root::Finaliser, entry);
                visit(Root::Finaliser, entry + 8);
            }
        }
        Some(())
    }

    /// Every ephemeron and weak array, as a value.
    pub fn ephemerons(&self, domains: &[Domain], memory: &impl Words) -> Vec<u64> {
        let heads = match self.generation {
            Generation::Four { ephemerons, .. } => vec![ephemerons],
            Generation::Five { .. } => domains
                .iter()
                .filter_map(|domain| {
                    field(memory, domain.state, self.layout.local_roots + EPHEMERON_INFO)
                })
                .flat_map(|info| [info, info.wrapping_add(8)])
                .collect(),
        };
        heads.into_iter().filter_map(|head| list(memory, head, 0)).flatten().collect()
    }
}
