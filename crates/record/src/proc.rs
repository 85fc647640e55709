//! What `/proc` says of a process and its threads.
//!
//! The procfs crate cannot do this. It rejects a whole `maps` or `status` file for one name that is
//! not UTF-8, and a `status` that lacks a field, as gVisor's does. It also reopens `stat` and
//! `schedstat` for each read, and we read those hundreds of times a second.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use binary::{Image, OpenError};

use crate::memory;
use crate::ptrace::thread::{EVENT_SIGNAL, Thread};

/// A range of a process's memory that holds code.
#[derive(Clone, Debug)]
pub(crate) struct CodeMapping {
    pub(crate) addresses: Range<u64>,
    /// The offset in the file at which the mapping starts.
    pub(crate) offset: u64,
    /// The file, or a name in brackets.
    pub(crate) path: PathBuf,
    pub(crate) inode: u64,
    /// Where we can open that very file, and its present version.
    pub(crate) file: Option<(PathBuf, FileVersion)>,
}

/// What tells a file from another at the same path, and from itself before it was overwritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FileVersion {
    identity: (u64, u64),
    length: u64,
    /// Unlike the time of modification, this cannot be copied from another file.
    changed_at: (i64, i64),
}

impl FileVersion {
    pub(crate) fn of(metadata: &Metadata) -> FileVersion {
        FileVersion {
            identity: (metadata.dev(), metadata.ino()),
            length: metadata.len(),
            changed_at: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

/// One line of `maps`.
pub(crate) struct Mapping {
    pub(crate) addresses: Range<u64>,
    pub(crate) is_executable: bool,
    pub(crate) is_private_and_writable: bool,
    offset: u64,
    pub(crate) inode: u64,
    pub(crate) path: PathBuf,
}

impl Mapping {
    /// `start-end perms offset device inode   path`
    pub(crate) fn parse(line: &[u8]) -> Option<Mapping> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let hex = |text: &str| u64::from_str_radix(text, 16).ok();
        let (start, end) = text()?.split_once('-')?;
        let (rights, offset) = (text()?, hex(text()?)?);
        let (is_executable, is_private_and_writable) =
            (rights.contains('x'), rights.starts_with("rw") && rights.ends_with('p'));
        let inode = text().and_then(|_| text())?.parse().ok()?;
        let path = fields.next().unwrap_or_default().trim_ascii_start();
        let path = OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into();
        Some(Mapping {
            addresses: hex(start)?..hex(end)?,
            is_executable,
            is_private_and_writable,
            offset,
            inode,
            path,
        })
    }
}

pub(crate) fn threads_of(pid: u32) -> Vec<Thread> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| Some(Thread { pid, tid: entry.file_name().to_str()?.parse().ok()? }))
        .collect()
}

/// A file of `name: value` lines.
struct Fields(String);

impl Fields {
    fn read(path: impl AsRef<Path>) -> Fields {
        Fields(String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned())
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    }

    fn signals(&self, name: &str) -> u64 {
        self.get(name).and_then(|mask| u64::from_str_radix(mask, 16).ok()).unwrap_or(0)
    }

    fn ignored_signals(&self) -> u64 {
        let by_default = [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH].map(bit);
        self.signals("SigIgn") | (by_default.iter().sum::<u64>() & !self.signals("SigCgt"))
    }
}

fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

/// A field of a thread's `status`.
pub(crate) fn status(tid: u32, field: &str) -> Option<String> {
    Fields::read(format!("/proc/{tid}/status")).get(field).map(String::from)
}

pub(crate) fn setting(name: &str) -> Option<i32> {
    fs::read_to_string(Path::new("/proc/sys/kernel").join(name)).ok()?.trim().parse().ok()
}

impl Thread {
    pub(crate) fn find(tid: u32) -> Option<Thread> {
        Some(Thread { pid: status(tid, "Tgid")?.parse().ok()?, tid })
    }

    /// Returns the path of one of the thread's files in `/proc`. The path starts with the thread's
    /// own id, since the process's first thread may have ended.
    pub(crate) fn file(self, name: &str) -> PathBuf {
        format!("/proc/{0}/task/{0}/{name}", self.tid).into()
    }

    pub(crate) fn name(self) -> Option<String> {
        let name = fs::read(self.file("comm")).ok()?;
        Some(String::from_utf8_lossy(name.strip_suffix(b"\n")?).into_owned())
    }

    pub(crate) fn command_line(self) -> Vec<String> {
        let words = fs::read(self.file("cmdline")).unwrap_or_default();
        String::from_utf8_lossy(&words).split_terminator('\0').map(String::from).collect()
    }

    /// Returns the thread's nanoseconds on a processor. This can still be read after the thread has
    /// ended, until we reap it.
    pub(crate) fn processor_time(self) -> Option<u64> {
        Some(SchedStat::open(self).ok()?.usage()?.nanoseconds)
    }

    /// Returns the stack pointer with which the process began, if this is its first thread.
    pub(crate) fn first_frame(self) -> Option<u64> {
        (self.tid == self.pid).then(|| self.stat_field(28))?
    }

    /// Reads a field of `stat`, numbered as in proc(5).
    fn stat_field<T: FromStr>(self, number: usize) -> Option<T> {
        let line = fs::read(self.file("stat")).ok()?;
        // The second field is the thread's name, which can hold any byte.
        let after_name = line.rsplit(|&byte| byte == b')').next()?;
        str::from_utf8(after_name).ok()?.split_whitespace().nth(number - 3)?.parse().ok()
    }

    pub(crate) fn blocks(self, signal: i32) -> bool {
        Fields::read(self.file("status")).signals("SigBlk") & bit(signal) != 0
    }

    /// Whether it has ended, or is on its way to.
    pub(crate) fn has_ended(self) -> bool {
        const PF_EXITING: u64 = 4;
        self.stat_field::<u64>(9).is_none_or(|flags| flags & PF_EXITING != 0)
    }

    /// Returns when the thread started, in clock ticks since the machine booted.
    pub(crate) fn start_time(self) -> Option<u64> {
        self.stat_field(22)
    }

    /// Returns the id of the parent process.
    pub(crate) fn parent(self) -> Option<u32> {
        self.stat_field(4)
    }

    /// The processes that this very thread has made.
    pub(crate) fn children(self) -> Vec<u32> {
        let ids = fs::read_to_string(self.file("children")).unwrap_or_default();
        ids.split_whitespace().filter_map(|id| id.parse().ok()).collect()
    }

    /// How often it has given up its processor to wait.
    pub(crate) fn sleeps(self) -> Option<u64> {
        status(self.tid, "voluntary_ctxt_switches")?.parse().ok()
    }

    /// Where it sleeps or is stopped, unless it is runnable.
    pub(crate) fn sleeping_call(self) -> Option<SleepingCall> {
        let line = fs::read_to_string(self.file("syscall")).ok()?;
        let (number, rest) = line.split_once(' ')?;
        let hex = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
        let words: Vec<u64> = rest.split_whitespace().map(hex).collect::<Option<_>>()?;
        let (arguments, &[sp, pc]) = words.split_last_chunk()?;
        let arguments = arguments.try_into().unwrap_or_default();
        Some(SleepingCall { number: number.parse().ok()?, arguments, sp, pc })
    }

    /// Whether it is stopped, as by Ctrl-Z, and not traced.
    pub(crate) fn is_paused(self) -> bool {
        self.stat_field(3) == Some('T')
    }

    pub(crate) fn is_runnable(self) -> bool {
        self.stat_field(3) == Some('R')
    }

    /// Returns the id of the thread that traces this one.
    pub(crate) fn tracer(self) -> Option<u32> {
        status(self.tid, "TracerPid")?.parse().ok().filter(|&tracer| tracer != 0)
    }

    pub(crate) fn is_traced_by_us(self) -> bool {
        self.tracer() == Some(nix::unistd::gettid().as_raw() as u32)
    }

    /// Whether this signal, sent to this very thread, is about to reach it.
    pub(crate) fn awaits_signal(self, signal: i32) -> bool {
        let status = Fields::read(self.file("status"));
        status.signals("SigPnd") & !status.signals("SigBlk") & bit(signal) != 0
    }

    /// Whether a signal that it does not ignore is about to reach it, besides that of our events.
    pub(crate) fn awaits_handled_signal(self) -> bool {
        let status = Fields::read(self.file("status"));
        let pending = (status.signals("SigPnd") & !bit(EVENT_SIGNAL)) | status.signals("ShdPnd");
        pending & !status.signals("SigBlk") & !status.ignored_signals() != 0
    }

    pub(crate) fn ignores(self, signal: i32) -> bool {
        Fields::read(self.file("status")).ignored_signals() & bit(signal) != 0
    }

    /// Whether a signal that it ignores and does not block is waiting for its whole process.
    pub(crate) fn would_take_ignored_signal(self) -> bool {
        let status = Fields::read(self.file("status"));
        status.signals("ShdPnd") & !status.signals("SigBlk") & status.ignored_signals() != 0
    }

    pub(crate) fn mappings(self) -> Vec<Mapping> {
        let maps = fs::read(self.file("maps")).unwrap_or_default();
        maps.split(|&byte| byte == b'\n').filter_map(Mapping::parse).collect()
    }

    pub(crate) fn code(self) -> Vec<CodeMapping> {
        let code = self.mappings().into_iter().filter(|mapping| mapping.is_executable);
        code.map(|mapping| {
            let file = self.mapped_file(&mapping);
            let Mapping { addresses, offset, inode, path, .. } = mapping;
            CodeMapping { addresses, offset, path, inode, file }
        })
        .collect()
    }

    /// Finds a path to the very file that is mapped, even if it has been replaced or is in a
    /// container.
    fn mapped_file(self, mapping: &Mapping) -> Option<(PathBuf, FileVersion)> {
        let Range { start, end } = mapping.addresses;
        let in_root = self.file("root").join(mapping.path.strip_prefix("/").ok()?);
        let by_address = PathBuf::from(format!("/proc/{}/map_files/{start:x}-{end:x}", self.tid));
        let with_metadata = |file: PathBuf| file.metadata().ok().map(|metadata| (file, metadata));
        let mut candidates =
            [in_root.clone(), self.file("exe")].into_iter().filter_map(with_metadata);
        let (file, metadata) =
            candidates.find(|(_, metadata)| metadata.ino() == mapping.inode).or_else(|| {
                // Only root may open `map_files`. On overlayfs, inode numbers may differ for one file.
                let is_in_place = fs::read_link(&by_address).is_ok_and(|link| link == mapping.path);
                with_metadata(if is_in_place { in_root } else { by_address })
            })?;
        Some((file, FileVersion::of(&metadata)))
    }

    pub(crate) fn open_code(self, mapping: &CodeMapping) -> Result<Image, OpenError> {
        let Range { start, end } = mapping.addresses;
        match &mapping.file {
            Some((file, _)) => Image::open(file),
            None if mapping.path == Path::new("[vdso]") => {
                let mut bytes = vec![0; (end - start) as usize];
                memory::read(self, start, &mut bytes);
                Image::from_bytes(bytes)
            }
            None => Err(io::Error::other("it was deleted, or is hidden from this user").into()),
        }
    }
}

/// Where a thread is while it is off the processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SleepingCall {
    /// The system call's number, or -1 if it is in none.
    pub(crate) number: i64,
    pub(crate) arguments: [u64; 6],
    pub(crate) sp: u64,
    pub(crate) pc: u64,
}

impl SleepingCall {
    pub(crate) fn is_like(&self, other: &SleepingCall) -> bool {
        (self.number, self.sp, self.pc) == (other.number, other.sp, other.pc)
    }
}

/// The scheduler's account of a thread, which is read many times a second.
pub(crate) struct SchedStat {
    thread: Thread,
    times: File,
    /// This is opened when it is first needed, since a program can have thousands of threads.
    state: OnceCell<io::Result<File>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    /// The thread's time on a processor. While the thread runs, this lags by a few milliseconds.
    pub(crate) nanoseconds: u64,
    /// The nanoseconds that it has waited for one.
    pub(crate) queued: u64,
    /// How often it has been given one.
    pub(crate) timeslices: u64,
}

impl SchedStat {
    /// The error is `NotFound` for a thread that is gone, and where the kernel keeps no such account.
    pub(crate) fn open(thread: Thread) -> io::Result<SchedStat> {
        let schedstat = SchedStat {
            thread,
            times: File::open(thread.file("schedstat"))?,
            state: OnceCell::new(),
        };
        schedstat.usage().ok_or(io::ErrorKind::NotFound)?;
        Ok(schedstat)
    }

    pub(crate) fn usage(&self) -> Option<Usage> {
        let mut line = [0; 80];
        let length = self.times.read_at(&mut line, 0).ok()?;
        let mut numbers = str::from_utf8(&line[..length]).ok()?.split_whitespace().map(str::parse);
        let mut next = || numbers.next()?.ok();
        Some(Usage { nanoseconds: next()?, queued: next()?, timeslices: next()? })
    }

    /// Whether it is on a processor or waits for one.
    pub(crate) fn is_runnable(&self) -> bool {
        self.state() == Some(b'R')
    }

    /// The letter for its state, as `ps` shows it.
    pub(crate) fn state(&self) -> Option<u8> {
        let file = self.state.get_or_init(|| File::open(self.thread.file("stat"))).as_ref().ok()?;
        // `tid (name) state`, and only the name can hold a parenthesis.
        let mut line = [0; 64];
        file.read_at(&mut line, 0).ok()?;
        line.get(line.iter().rposition(|&byte| byte == b')')? + 2).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_keeps_the_spaces_in_its_path() {
        let line = b"5581a000-5581c000 r-xp 00002000 fe:00 1837      /srv/my demo/a.exe (deleted)";
        let mapping = Mapping::parse(line).unwrap();
        assert_eq!(
            (mapping.addresses, mapping.offset, mapping.inode),
            (0x5581a000..0x5581c000, 0x2000, 1837)
        );
        assert_eq!((mapping.is_executable, mapping.path), (true, "/srv/my demo/a.exe".into()));
    }

    #[test]
    fn our_own_code_is_among_our_mappings() {
        let ours = Thread::find(std::process::id()).unwrap();
        let address = threads_of as fn(u32) -> Vec<Thread> as usize as u64;
        let mapping =
            ours.code().into_iter().find(|code| code.addresses.contains(&address)).unwrap();
        assert_eq!(mapping.path, std::env::current_exe().unwrap());
    }
}
