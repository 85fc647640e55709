//! Reading a core file, as the kernel or `gcore` writes it. It is read once, without its pages of zeros.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use binary::{BinaryFile, Image, PAGE};
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, ReadCache};
use profile::Run;

use crate::{Binary, Error, Mapping, Memory, Place, Snapshot, Thread, check_room};

/// No process has more bytes of notes, which take about 3 kB a thread.
const MAX_NOTES: u64 = 1 << 28;
/// No address of a process is as high.
const ADDRESS_LIMIT: u64 = 1 << 57;
/// The most that we read of one segment's size without bytes in the file to bear it out.
const MAX_UNBACKED: u64 = 1 << 40;
/// The auxiliary vector's keys for the program's entry, and for bytes on the first stack.
const AT_ENTRY: u64 = 9;
const AT_RANDOM: u64 = 25;

type Segment = ProgramHeader64<LittleEndian>;

#[derive(Default)]
struct Notes {
    is_arm64: bool,
    pid: u32,
    command: String,
    command_line: Vec<String>,
    threads: Vec<Thread>,
    /// Each mapped file, with the page of it at which the mapping starts.
    files: Vec<(Range<u64>, u64, PathBuf)>,
    entry: u64,
    first_stack: u64,
}

/// The snapshot in a core file. `given` are binaries to try before those at the recorded paths.
pub fn read_core(file: &File, given: &[BinaryFile]) -> Result<Snapshot, Error> {
    let (segments, notes) = read_headers(file)?;
    let (memory, mappings) = read_segments(file, &segments, &notes)?;
    let binaries = find_binaries(&notes, &memory, given)?;
    let Notes { pid, command, command_line, threads, first_stack, .. } = notes;
    let run = Run {
        command_line,
        start: file.metadata()?.modified().ok(),
        is_start_estimated: true,
        ..Run::default()
    };
    Ok(Snapshot {
        pid,
        command,
        run,
        memory,
        mappings,
        binaries,
        threads,
        first_stack,
        is_core: true,
    })
}

fn read_headers(file: &File) -> Result<(Vec<Segment>, Notes), Error> {
    let (data, length) = (&ReadCache::new(file), file.metadata()?.len());
    let is_ours = |header: &&FileHeader64<LittleEndian>| {
        header.is_little_endian()
            && header.e_type(LittleEndian) == elf::ET_CORE
            && [elf::EM_X86_64, elf::EM_AARCH64].contains(&header.e_machine(LittleEndian))
    };
    let header = FileHeader64::parse(data)
        .ok()
        .filter(is_ours)
        .ok_or(Error::Core("there is no core file's header", 0))?;
    let segments = header.program_headers(LittleEndian, data);
    let segments = segments.map_err(|_| {
        Error::Core("its list of segments is damaged", header.e_phoff(LittleEndian))
    })?;
    let mut notes =
        Notes { is_arm64: header.e_machine(LittleEndian) == elf::EM_AARCH64, ..Notes::default() };
    for segment in segments {
        let (offset, size) = segment.file_range(LittleEndian);
        if size > 0 && offset.saturating_add(size) > length {
            return Err(Error::Core("it is cut short", length));
        }
        let damaged = || Error::Core("its notes are damaged", offset);
        if segment.p_type(LittleEndian) == elf::PT_NOTE {
            let all = (size <= MAX_NOTES)
                .then(|| segment.notes(LittleEndian, data).ok())
                .flatten()
                .flatten();
            let mut all = all.ok_or_else(damaged)?;
            while let Some(note) = all.next().map_err(|_| damaged())? {
                if [elf::ELF_NOTE_CORE, elf::ELF_NOTE_LINUX].contains(&note.name()) {
                    notes.add(note.n_type(LittleEndian), note.desc()).ok_or_else(damaged)?;
                }
            }
        }
    }
    if notes.threads.is_empty() || notes.files.is_empty() {
        return Err(Error::Core(
            "it lists no threads or no mapped files",
            header.e_phoff(LittleEndian),
        ));
    }
    let is_loaded = |segment: &&Segment| segment.p_type(LittleEndian) == elf::PT_LOAD;
    Ok((segments.iter().filter(is_loaded).copied().collect(), notes))
}

impl Notes {
    fn add(&mut self, kind: elf::NoteType, bytes: &[u8]) -> Option<()> {
        let words: Vec<u64> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let text = |range: Range<usize>| {
            Some(
                String::from_utf8_lossy(bytes.get(range)?.split(|&byte| byte == 0).next()?)
                    .into_owned(),
            )
        };
        match kind {
            // These are x0 to x30, and then the stack pointer. Nothing says whether the thread was in a call.
            elf::NT_PRSTATUS if self.is_arm64 => {
                let registers = words.get(14..46)?;
                let (tid, sp, allocation_pointer) = (words[4] as u32, registers[31], registers[27]);
                self.threads.push(Thread {
                    tid,
                    registers: registers.into(),
                    sp,
                    allocation_pointer,
                    ..Thread::default()
                });
            }
            elf::NT_ARM_TLS => self.threads.last_mut()?.thread_pointer = *words.first()?,
            elf::NT_PRSTATUS => {
                // These are the kernel's `user_regs_struct`, whose first fifteen are the general ones.
                let registers = words.get(14..41)?;
                let is_in_call = registers[15] as i64 >= 0;
                self.threads.push(Thread {
                    tid: words[4] as u32,
                    registers: [&registers[..15], &registers[19..20]].concat(),
                    sp: registers[19],
                    thread_pointer: registers[21],
                    allocation_pointer: registers[0],
                    place: if is_in_call { Place::Blocked } else { Place::Anywhere },
                });
            }
            elf::NT_PRPSINFO => {
                (self.pid, self.command) = (*words.get(3)? as u32, text(40..56)?);
                self.command_line = text(56..136)?.split_whitespace().map(String::from).collect();
            }
            elf::NT_AUXV => {
                let value = |key: u64| {
                    words.as_chunks().0.iter().find(|[it, _]| *it == key).map_or(0, |[_, it]| *it)
                };
                (self.entry, self.first_stack) = (value(AT_ENTRY), value(AT_RANDOM));
            }
            elf::NT_FILE => {
                let entries =
                    words.get(2..)?.get(..usize::try_from(words[0]).ok()?.checked_mul(3)?)?;
                let paths = bytes[8 * (2 + entries.len())..].split(|&byte| byte == 0);
                for (&[start, end, page], path) in entries.as_chunks().0.iter().zip(paths) {
                    let path = std::ffi::OsStr::from_bytes(
                        path.strip_suffix(b" (deleted)").unwrap_or(path),
                    );
                    self.files.push((start..end, page, path.into()));
                }
            }
            _ => {}
        }
        Some(())
    }
}

fn read_segments(
    file: &File,
    segments: &[Segment],
    notes: &Notes,
) -> Result<(Memory, Vec<Mapping>), Error> {
    let (mut memory, mut mappings) =
        (Memory::with_capacity(file.metadata()?.len())?, Vec::<Mapping>::new());
    let (mut reader, mut page) = (BufReader::with_capacity(1 << 20, file), [0; PAGE as usize]);
    let (mut read_bytes, mut kept_bytes) = (0, 0_u64);
    for segment in segments {
        let ((offset, size), start) =
            (segment.file_range(LittleEndian), segment.p_vaddr(LittleEndian));
        let end = start.saturating_add(segment.p_memsz(LittleEndian));
        if start >= ADDRESS_LIMIT {
            continue;
        }
        read_bytes += size;
        let is_in_order = mappings.last().is_none_or(|last| last.addresses.end <= start);
        let is_sane = (start | end).is_multiple_of(PAGE)
            && size <= end - start
            && end - start < MAX_UNBACKED + size;
        if !is_in_order || !is_sane || read_bytes > memory.capacity() {
            return Err(Error::Core("a segment's addresses are damaged", offset));
        }
        let is_file = notes.files.iter().any(|(addresses, ..)| addresses.contains(&start));
        let mut resident = 0;
        memory.add_mapping(start..start + size);
        reader.seek(SeekFrom::Start(offset))?;
        for address in (start..start + size / PAGE * PAGE).step_by(PAGE as usize) {
            reader.read_exact(&mut page)?;
            if page != [0; PAGE as usize] {
                (resident, kept_bytes) = (resident + PAGE, kept_bytes + PAGE);
                // How much there is shows only as we read, so we look at what is left now and then.
                if kept_bytes.is_multiple_of(1 << 28) {
                    check_room(kept_bytes / 3)?;
                }
                memory
                    .add_pages(address..address + PAGE, true)
                    .into_iter()
                    .for_each(|room| room.copy_from_slice(&page));
            }
        }
        mappings.push(Mapping { addresses: start..end, is_file, resident });
    }
    Ok((memory, mappings))
}

/// A core holds the first page of each binary, which has its build id, so we can tell another build.
fn find_binaries(
    notes: &Notes,
    memory: &Memory,
    given: &[BinaryFile],
) -> Result<Vec<Binary>, Error> {
    let program = notes
        .files
        .iter()
        .find(|(addresses, ..)| addresses.contains(&notes.entry))
        .map(|(.., path)| path);
    let mut binaries = Vec::new();
    for (addresses, _, path) in notes.files.iter().filter(|&&(_, page, _)| page == 0) {
        let first_page = memory.page(addresses.start);
        if first_page.is_some_and(|page| !page.starts_with(&elf::ELFMAG)) {
            continue;
        }
        let is_its = |image: &Image| {
            first_page
                .map_or(image.path().file_name() == path.file_name(), |it| image.starts_with(it))
        };
        let given = given.iter().filter_map(|file| file.image().ok());
        let in_place =
            || Image::open(path).ok().filter(|image| first_page.is_none() || is_its(image));
        match { given }.find(is_its).or_else(in_place) {
            Some(image) => binaries.push(Binary {
                path: path.clone(),
                bias: image.bias(addresses.start),
                image: Arc::new(image),
            }),
            None if Some(path) == program || path.extension().is_some_and(|it| it == "cmxs") => {
                let why = if Path::exists(path) { "is another build now" } else { "is not here" };
                return Err(Error::NoProgram(path.clone(), why));
            }
            None => {}
        }
    }
    Ok(binaries)
}
