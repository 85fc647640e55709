//! The formats that pprof read before `profile.proto`. We only recognise them, to refuse them by name.

use crate::Error;
use crate::split::BYTE_ORDER_MARK;

/// How the first line of each text format starts, and what the format is for.
const TEXTS: [(&str, &str); 8] = [
    ("heap profile:", "heap"),
    ("heap_v2/", "heap"),
    ("--- heapz", "heap"),
    ("--- growthz", "heap"),
    ("--- contention", "contention"),
    ("--- mutex", "contention"),
    ("--- threadz", "thread"),
    ("--- Thread ", "thread"),
];

/// Fails if these first bytes are of such a file.
pub(crate) fn refuse(head: &[u8]) -> Result<(), Error> {
    let Some(kind) = text_kind(head).or_else(|| is_cpu_profile(head).then_some("CPU")) else {
        return Ok(());
    };
    let what = format!(
        "it is a {kind} profile in pprof's legacy format, which `go tool pprof -proto` converts"
    );
    Err(Error::Foreign { what })
}

fn text_kind(head: &[u8]) -> Option<&'static str> {
    let lines = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(head).split(|&byte| byte == b'\n');
    let first = lines.map(<[u8]>::trim_ascii).find(|line| !matches!(line, [] | [b'#', ..]))?;
    let is_count = memchr::memmem::find(first, b" profile: total ").is_some();
    let named = TEXTS.into_iter().find(|(start, _)| first.starts_with(start.as_bytes()));
    named.map(|(_, kind)| kind).or(is_count.then_some("count"))
}

/// Its first words are 0 and 3, of either size and in either order of bytes.
fn is_cpu_profile(head: &[u8]) -> bool {
    [(4, 4), (4, 7), (8, 8), (8, 15)].into_iter().any(|(size, three)| {
        head.len() >= 5 * size
            && (0..2 * size).all(|at| head[at] == if at == three { 3 } else { 0 })
    })
}
