//! Which pages to copy, and copying them. A page that the process has never written is left alone,
//! since to read it would make it resident.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use binary::PAGE;
use heap::Memory;
use rustc_hash::FxHashSet;

use crate::memory;
use crate::proc::Mapping;
use crate::ptrace::thread::Thread;

/// The bits of an entry of `pagemap`. The one page of zeros that stands for all that were only read is
/// present, but not the process's alone.
const PRESENT: u64 = 1 << 63;
const SWAPPED: u64 = 1 << 62;
const EXCLUSIVE: u64 = 1 << 56;
/// We read this many bytes of memory, or the entries for them, with one call.
const PIECE: u64 = 64 << 20;
/// The process may grow by this many percent between the rehearsal and the pause.
const GROWTH_PERCENT: u64 = 25;

pub(super) struct Plan {
    /// Each mapping, with the bytes that the kernel counts as resident.
    mappings: Vec<(Mapping, u64)>,
    /// The mappings that we copy from.
    copied: Vec<Range<u64>>,
    /// The runs of pages to copy, and whether each is resident.
    runs: Vec<(Range<u64>, bool)>,
    time_taken: Duration,
}

impl Plan {
    pub(super) fn new(thread: Thread) -> io::Result<Plan> {
        let (start, pagemap) = (Instant::now(), File::open(thread.file("pagemap"))?);
        let mut listed: Vec<(Mapping, u64, u64)> = Vec::new();
        for line in fs::read(thread.file("smaps"))?.split(|&byte| byte == b'\n') {
            let bytes = |name: &[u8]| {
                let number =
                    str::from_utf8(line.strip_prefix(name)?).ok()?.split_whitespace().next()?;
                Some(number.parse::<u64>().ok()? << 10)
            };
            match (Mapping::parse(line), listed.last_mut()) {
                (Some(mapping), _) => listed.push((mapping, 0, 0)),
                (None, Some((_, resident, swapped))) => {
                    *resident += bytes(b"Rss:").unwrap_or(0);
                    *swapped += bytes(b"Swap:").unwrap_or(0);
                }
                _ => {}
            }
        }
        let binaries: FxHashSet<u64> =
            listed.iter().filter(|(it, ..)| it.is_executable).map(|(it, ..)| it.inode).collect();
        let (mut copied, mut runs) = (Vec::new(), Vec::new());
        for (mapping, resident, swapped) in
            listed.iter().filter(|(it, ..)| it.is_private_and_writable)
        {
            let addresses = mapping.addresses.clone();
            match mapping.inode {
                0 if resident + swapped == 0 => {}
                0 => runs.extend(written_runs(&pagemap, addresses.clone(), *resident)?),
                // A binary's data has pointers even in the pages that have not been touched.
                inode if binaries.contains(&inode) => runs.push((addresses.clone(), true)),
                _ => continue,
            }
            copied.push(addresses);
        }
        let mappings =
            listed.into_iter().map(|(mapping, resident, _)| (mapping, resident)).collect();
        Ok(Plan { mappings, copied, runs, time_taken: start.elapsed() })
    }

    fn bytes(&self) -> u64 {
        self.runs.iter().map(|(run, _)| run.end - run.start).sum()
    }

    /// Makes room for the copy while the process runs on, since our own page faults would be most of the
    /// pause. Gives that room, and the time that the copy will then take.
    pub(super) fn rehearse(&self, thread: Thread) -> Result<(Memory, Duration), heap::Error> {
        let bytes = self.bytes();
        heap::check_room(bytes)?;
        let mut memory = Memory::with_capacity(bytes + bytes / 100 * GROWTH_PERCENT + PIECE)?;
        memory.room()[..bytes as usize]
            .iter_mut()
            .step_by(PAGE as usize)
            .for_each(|byte| *byte = 1);
        let (start, mut tried) = (Instant::now(), 0);
        for (run, _) in &self.runs {
            let room =
                &mut memory.room()[tried as usize..PIECE.min(tried + run.end - run.start) as usize];
            tried += memory::read(thread, run.start, room) as u64;
        }
        Ok((memory, self.time_taken + start.elapsed().mul_f64(bytes as f64 / tried.max(1) as f64)))
    }

    pub(super) fn copy(&self, thread: Thread, room: Option<Memory>) -> Result<Memory, heap::Error> {
        let mut memory = match room.filter(|room| room.capacity() >= self.bytes()) {
            Some(room) => room,
            None => heap::check_room(self.bytes())
                .and_then(|()| Ok(Memory::with_capacity(self.bytes())?))?,
        };
        self.copied.iter().for_each(|addresses| memory.add_mapping(addresses.clone()));
        for (run, is_resident) in &self.runs {
            for start in run.clone().step_by(PIECE as usize) {
                let room = memory
                    .add_pages(start..run.end.min(start + PIECE), *is_resident)
                    .unwrap_or_default();
                if memory::read(thread, start, room) < room.len() {
                    let ended = || io::Error::other("the process has ended");
                    return Err(memory::denial(thread, start).unwrap_or_else(ended).into());
                }
            }
        }
        Ok(memory)
    }

    pub(super) fn mappings(&self) -> Vec<heap::Mapping> {
        let describe = |(mapping, resident): &(Mapping, u64)| heap::Mapping {
            addresses: mapping.addresses.clone(),
            is_file: mapping.inode != 0,
            resident: *resident,
        };
        self.mappings.iter().map(describe).collect()
    }

    pub(super) fn first_stack(&self) -> u64 {
        let stack = self.mappings.iter().find(|(mapping, _)| mapping.path == Path::new("[stack]"));
        stack.map_or(0, |(mapping, _)| mapping.addresses.start)
    }
}

/// The runs of an anonymous mapping's pages that are present or in swap.
fn written_runs(
    pagemap: &File,
    addresses: Range<u64>,
    resident: u64,
) -> io::Result<Vec<(Range<u64>, bool)>> {
    let mut pages: Vec<(u64, u64)> = Vec::new();
    for start in addresses.clone().step_by(PIECE as usize) {
        let mut entries = vec![[0; 8]; (PIECE.min(addresses.end - start) / PAGE) as usize];
        pagemap.read_exact_at(entries.as_flattened_mut(), start / PAGE * 8)?;
        let entries =
            (start..).step_by(PAGE as usize).zip(entries.into_iter().map(u64::from_le_bytes));
        pages.extend(entries.filter(|(_, entry)| entry & (PRESENT | SWAPPED) != 0));
    }
    let has_zero_pages =
        pages.iter().filter(|(_, entry)| entry & PRESENT != 0).count() as u64 * PAGE > resident;
    let is_resident =
        |entry: u64| entry & PRESENT != 0 && (entry & EXCLUSIVE != 0 || !has_zero_pages);
    let runs = pages.chunk_by(|a, b| a.0 + PAGE == b.0 && is_resident(a.1) == is_resident(b.1));
    Ok(runs.map(|run| (run[0].0..run[run.len() - 1].0 + PAGE, is_resident(run[0].1))).collect())
}
