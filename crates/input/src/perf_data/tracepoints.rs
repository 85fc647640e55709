//! The names of tracepoints in perf's tracing data, which is laid out as `trace-cmd.dat(5)` says.

use super::cursor::Cursor;

/// The number and the name, such as `sched:sched_switch`, of each tracepoint that can be read.
pub(super) fn names(data: &[u8]) -> Vec<(u64, String)> {
    let mut names = Vec::new();
    let _is_whole = read(&mut Cursor(data), &mut names);
    names
}

fn read(data: &mut Cursor<'_>, names: &mut Vec<(u64, String)>) -> Option<()> {
    // The magic number and version are followed by the order of bytes and the sizes of a word and a page.
    string(data)?;
    data.skip(6)?;
    for _header in ["header_page", "header_event"] {
        string(data)?;
        file(data)?;
    }
    for _ftrace_format in 0..data.u32()? {
        file(data)?;
    }
    for _ in 0..data.u32()? {
        let system = string(data)?;
        for _ in 0..data.u32()? {
            let format = file(data)?;
            let field = |name| format.lines().find_map(|line| line.strip_prefix(name));
            names.push((field("ID: ")?.parse().ok()?, format!("{system}:{}", field("name: ")?)));
        }
    }
    Some(())
}

fn string(data: &mut Cursor<'_>) -> Option<String> {
    let text = data.string();
    data.skip(text.len() as u64 + 1)?;
    Some(String::from_utf8_lossy(text).into_owned())
}

fn file(data: &mut Cursor<'_>) -> Option<String> {
    let size = data.u64()?;
    Some(String::from_utf8_lossy(data.bytes(size)?).into_owned())
}
