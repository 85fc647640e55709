//! Names and amounts as people read them.

use std::borrow::Cow;
use std::time::Duration;

use profile::{Event, Function, MILLION, Profile, Shares, Thread, Unit};

/// The text with everything escaped that a terminal would obey or XML would refuse.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) || !text.contains(is_unsafe) {
        return text.into();
    }
    let escaped =
        |c: char| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(escaped).collect::<String>().into()
}

/// `part` as a percentage of `total`.
pub fn percent(part: u64, total: u64) -> f64 {
    if total == 0 { 0.0 } else { 100.0 * part as f64 / total as f64 }
}

/// A share to one decimal, which reads 0 or 100 only if it is exactly that.
pub fn share(part: u64, total: u64) -> String {
    match percent(part, total) {
        value if part > 0 && value < 0.05 => "<0.1%".into(),
        value if part < total && value >= 99.95 => ">99.9%".into(),
        value => format!("{value:.1}%"),
    }
}

/// The shares, such as `50.3% observed, 49.2% estimated, 0.5% unknown`. Those of stacks with missing
/// frames and of fibers are given only if there are some.
pub fn evidence(shares: Shares) -> String {
    let Shares { observed, estimated, missing_frames, fiber, unknown, .. } = shares;
    let parts = [
        Some((observed, "observed")),
        (fiber > 0).then_some((fiber, "observed up to a fiber's start")),
        Some((estimated, "estimated")),
        (missing_frames > 0).then_some((missing_frames, "with missing frames")),
        Some((unknown, "unknown")),
    ];
    let describe = |(part, kind)| format!("{} {kind}", share(part, shares.total()));
    parts.into_iter().flatten().map(describe).collect::<Vec<String>>().join(", ")
}

/// `1,886 samples` or `1,886 blocks`, or nothing if the input does not say how many were taken.
pub fn samples(number: u64, event: &Event) -> Option<String> {
    let counted = amount(number, Unit::Samples);
    match event.is_snapshot() {
        true => (*event != Event::resident()).then(|| counted.replace("sample", "block")),
        false => event.unit.is_known().then_some(counted),
    }
}

/// So many millionths as a decimal number, such as `1.5`.
pub(crate) fn decimal(millionths: u64) -> String {
    let text = format!("{}.{:06}", millionths / MILLION, millionths % MILLION);
    text.trim_end_matches('0').trim_end_matches('.').into()
}

/// A count with its thousands set apart.
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<&str> =
        digits.as_bytes().rchunks(3).rev().filter_map(|g| str::from_utf8(g).ok()).collect();
    groups.join(",")
}

/// A weight with its unit, such as `1.25 s`.
pub fn amount(weight: u64, unit: Unit) -> String {
    let value = weight as f64;
    match unit {
        Unit::Nanoseconds if value >= 1e9 => format!("{:.2} s", value / 1e9),
        Unit::Nanoseconds if value >= 1e6 => format!("{:.1} ms", value / 1e6),
        Unit::Nanoseconds if (1..1000).contains(&weight) => format!("{weight} ns"),
        Unit::Nanoseconds => format!("{:.0} µs", value / 1e3),
        Unit::Bytes if value >= 1e9 => format!("{:.2} GB", value / 1e9),
        Unit::Bytes if value >= 1e6 => format!("{:.1} MB", value / 1e6),
        Unit::Bytes if value >= 1e3 => format!("{:.1} kB", value / 1e3),
        Unit::Unknown => count(weight),
        Unit::Millionths => decimal(weight),
        Unit::Events | Unit::Samples | Unit::Bytes => {
            format!(
                "{} {}",
                count(weight),
                unit.name().trim_end_matches(if weight == 1 { "s" } else { " " })
            )
        }
    }
}

/// A time, such as `1.25 s`.
pub fn duration(time: Duration) -> String {
    amount(time.as_nanos().try_into().unwrap_or(u64::MAX), Unit::Nanoseconds)
}

/// The event and its total, such as `cpu-clock: 1.25 s`.
pub(crate) fn measured(profile: &Profile) -> String {
    let total = amount(profile.total_weight(), profile.event().unit);
    if !profile.event().unit.is_known() {
        format!("total weight {total}")
    } else if profile.event().name.is_empty() {
        total
    } else {
        let touched = if profile.event().is_growth() { " first touched" } else { "" };
        format!("{}: {total}{touched}", printable(&profile.event().name))
    }
}

/// The sizes, such as `blocks of 16, 24 bytes`, or nothing if there are none.
pub(crate) fn blocks(sizes: &[u32]) -> String {
    let sizes: Vec<String> = sizes.iter().map(u32::to_string).collect();
    if sizes.is_empty() { String::new() } else { format!("blocks of {} bytes", sizes.join(", ")) }
}

/// `command pid/tid (domain 2)`, or as much of that as is known.
pub(crate) fn thread_name(thread: &Thread) -> String {
    let ids: Vec<String> = [thread.pid, thread.tid].iter().flatten().map(u32::to_string).collect();
    let role = role(thread).map_or(String::new(), |role| format!(" ({role})"));
    format!("{} {}{role}", thread.command, ids.join("/")).trim().into()
}

/// What the thread is to the runtime, such as `domain 2 backup`.
pub(crate) fn role(thread: &Thread) -> Option<String> {
    let domain = thread.domain.map(|domain| format!("domain {domain}"));
    let parts = domain.into_iter().chain(thread.helper.map(|helper| helper.name().into()));
    parts.reduce(|domain, helper| format!("{domain} {helper}"))
}

/// `file:line`, or as much of that as is known.
pub(crate) fn position(file: &str, line: u32) -> String {
    match (file, line) {
        ("", _) | (_, 0) => file.to_owned(),
        _ => format!("{file}:{line}"),
    }
}

/// Where the function is defined, or else the library that holds it.
pub(crate) fn origin(function: &Function) -> String {
    if function.file.is_empty() {
        function.library.clone()
    } else {
        position(&function.file, function.line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_text() {
        assert_eq!(printable("a\x1b[2Jb\nc"), "a\\u{1b}[2Jb\\nc");
    }

    #[test]
    fn only_all_and_nothing_round_to_the_ends() {
        assert_eq!(
            [0, 1, 99_999, 100_000].map(|part| share(part, 100_000)),
            ["0.0%", "<0.1%", ">99.9%", "100.0%"]
        );
    }
}
