//! Refusing a copy that there is no room for. To run out of memory could get the program killed.

use std::fs::read_to_string;
use std::path::Path;

use crate::Error;

/// The analysis needs up to this many percent of the copy's size, the copy included.
const NEEDED_PERCENT: u64 = 150;

/// Whether there is room to copy and analyse so many bytes.
pub fn check_room(bytes: u64) -> Result<(), Error> {
    let needed = (bytes / 100).saturating_mul(NEEDED_PERCENT);
    match on_machine().into_iter().chain(in_control_groups()).min() {
        Some(free) if free < needed => Err(Error::NoRoom(free / 1_000_000, needed / 1_000_000)),
        _ => Ok(()),
    }
}

/// The number that follows `name` at the start of a line.
fn number(file: &Path, name: &str) -> Option<u64> {
    let text = read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

fn on_machine() -> Option<u64> {
    Some(number(Path::new("/proc/meminfo"), "MemAvailable:")? << 10)
}

/// The least that our control group or any above it has left. Cached files can be dropped.
fn in_control_groups() -> Option<u64> {
    let groups = read_to_string("/proc/self/cgroup").ok()?;
    left_in(Path::new("/sys/fs/cgroup"), &groups)
}

/// Each version of control groups has its own folder and names.
fn left_in(mount: &Path, groups: &str) -> Option<u64> {
    let in_line = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        let (folder, limit, uses) = match controllers {
            "" => ("", "memory.max", ["anon ", "shmem "]),
            "memory" => ("memory", "memory.limit_in_bytes", ["total_rss ", "total_shmem "]),
            _ => return None,
        };
        let left = |group: &Path| {
            let used = uses.iter().filter_map(|name| number(&group.join("memory.stat"), name));
            Some(number(&group.join(limit), "")?.saturating_sub(used.sum()))
        };
        mount.join(folder).join(path).ancestors().filter_map(left).min()
    };
    groups.lines().filter_map(in_line).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_counts_in_both_versions_of_control_groups() {
        let mount = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("a/memory.max", "1000\n"),
            ("a/memory.stat", "anon 300\nfile 500\nshmem 100\n"),
            ("a/b/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "900\n"),
            ("memory/memory.stat", "rss 1\ntotal_rss 200\ntotal_shmem 50\n"),
        ] {
            let path = mount.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        assert_eq!(left_in(mount.path(), "0::/a/b\n"), Some(600));
        // A container sees its own group at the top, and the host's name for it.
        assert_eq!(left_in(mount.path(), "5:cpu:/a\n4:memory:/docker/x\n"), Some(650));
    }
}
