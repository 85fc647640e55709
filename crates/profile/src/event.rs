//! What was measured.

/// What a sample's weight counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Unit {
    /// Time, from a clock event.
    Nanoseconds,
    /// Occurrences of the event, such as cycles.
    Events,
    /// Memory.
    Bytes,
    /// Samples: the input has no periods.
    #[default]
    Samples,
    /// The input does not say, as folded stacks do not.
    Unknown,
    /// Millionths of an unknown unit, for an input with fractions.
    Millionths,
}

/// So many of [`Unit::Millionths`] are one of [`Unit::Unknown`].
pub const MILLION: u64 = 1_000_000;
/// The letters that can follow the name of one of perf's events.
const MODIFIERS: &str = "ukhIGHpPSDWebRX";

impl Unit {
    /// Its name in JSON and in saved profiles.
    pub fn name(self) -> &'static str {
        match self {
            Unit::Nanoseconds => "nanoseconds",
            Unit::Events => "events",
            Unit::Bytes => "bytes",
            Unit::Samples => "samples",
            Unit::Unknown => "unknown",
            Unit::Millionths => "millionths",
        }
    }

    /// The unit with this [`name`](Unit::name).
    pub fn named(name: &str) -> Option<Unit> {
        use Unit::*;
        let all = [Nanoseconds, Events, Bytes, Samples, Unknown, Millionths];
        all.into_iter().find(|unit| unit.name() == name)
    }

    /// Whether the input said what its weights are. If not, their number of samples is unknown too.
    pub fn is_known(self) -> bool {
        !matches!(self, Unit::Unknown | Unit::Millionths)
    }
}

/// The event that triggered a profile's samples.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Event {
    /// The profiler's name for it, such as `cycles:u`. Empty if the input names none.
    pub name: String,
    /// What the weights count.
    pub unit: Unit,
}

impl Event {
    /// The event called `name`, whose samples carry periods or do not.
    pub fn new(name: &str, has_periods: bool) -> Event {
        let mut event = Event { name: name.to_owned(), unit: Unit::Samples };
        if has_periods {
            event.unit = match event.kind() {
                "cpu-clock" | "wall" | "offcpu-time" => Unit::Nanoseconds,
                "allocation" | "live" | "live-peak" | "died-young" | "promoted" => Unit::Bytes,
                _ => Unit::Events,
            };
        }
        event
    }

    /// The time of every thread, whether it runs or waits.
    pub fn wall() -> Event {
        Event { name: "wall".into(), unit: Unit::Nanoseconds }
    }

    /// The part of that time in which the runtime's helper threads had nothing to do.
    pub fn runtime_idle() -> Event {
        Event { name: "runtime-idle".into(), unit: Unit::Nanoseconds }
    }

    pub(crate) fn in_bytes(name: &str) -> Event {
        Event { name: name.into(), unit: Unit::Bytes }
    }

    /// The live blocks of a snapshot.
    pub fn heap() -> Event {
        Event::in_bytes("heap")
    }

    /// Those of them that only one root reaches.
    pub fn retained() -> Event {
        Event::in_bytes("retained")
    }

    /// What those that are Bigarrays hold outside the heap.
    pub fn bigarrays() -> Event {
        Event::in_bytes("bigarrays")
    }

    /// The process's resident memory at the snapshot.
    pub fn resident() -> Event {
        Event::in_bytes("resident")
    }

    /// Whether it is one of a snapshot's, which count everything and take no samples.
    pub fn is_snapshot(&self) -> bool {
        self.unit == Unit::Bytes
            && matches!(self.name.as_str(), "heap" | "retained" | "bigarrays" | "resident")
    }

    /// Whether its weights are processor time.
    pub fn is_processor_clock(&self) -> bool {
        self.unit == Unit::Nanoseconds && matches!(self.kind(), "cpu-clock" | "cpu")
    }

    /// Whether it fires at a steady rate while a thread runs.
    pub fn follows_processor_time(&self) -> bool {
        matches!(self.kind(), "cpu-clock" | "cycles" | "ref-cycles")
    }

    /// Whether it fires when a page is first touched.
    pub fn is_page_fault(&self) -> bool {
        matches!(self.plain_name(), "page-faults" | "faults" | "minor-faults" | "major-faults")
    }

    /// Whether it measures the bytes first touched.
    pub fn is_growth(&self) -> bool {
        self.unit == Unit::Bytes && self.is_page_fault()
    }

    /// Whether it measures the bytes allocated.
    pub fn is_allocation(&self) -> bool {
        self.unit == Unit::Bytes && !self.is_growth() && !self.is_snapshot()
    }

    /// The name without perf's modifiers and terms: `cycles` for `cycles:uP` or `cpu/cycles/u`.
    pub fn plain_name(&self) -> &str {
        self.parts().1
    }

    /// The counting unit of the processor, which may be empty, the plain name, and the modifiers.
    fn parts(&self) -> (&str, &str, &str) {
        let name = self.name.as_str();
        if let Some((before, rest)) = name.split_once('/') {
            let (terms, flags) = rest.rsplit_once('/').unwrap_or((rest, ""));
            let first = terms.split(['/', ',']).next().unwrap_or_default();
            let names_event = !first.is_empty() && !first.contains('=');
            // Some versions of perf put the modifiers inside, as in `cpu_core/cycles:u/`.
            let (plain, inner_flags) = split_modifiers(if names_event { first } else { before });
            let flags = if flags.is_empty() { inner_flags } else { flags };
            return (if names_event { before } else { "" }, plain, flags);
        }
        let (plain, flags) = split_modifiers(name);
        ("", plain, flags)
    }

    /// One name for all the events that measure the same thing.
    fn kind(&self) -> &str {
        match self.plain_name() {
            "task-clock" => "cpu-clock",
            "cpu-cycles" => "cycles",
            "faults" => "page-faults",
            other => other,
        }
    }

    /// The levels of privilege in which it counts, as perf's letters for them.
    fn levels(&self) -> String {
        let named: String = "ukh".chars().filter(|&level| self.parts().2.contains(level)).collect();
        if named.is_empty() { "ukh".into() } else { named }
    }

    /// Whether both count user space and the kernel alike.
    pub fn has_levels_of(&self, other: &Event) -> bool {
        self.levels().replace('h', "") == other.levels().replace('h', "")
    }

    /// Whether the two measure the same thing and cannot count any of it twice, because they are of
    /// different kinds of core or levels of privilege.
    pub fn complements(&self, other: &Event) -> bool {
        let (ours, theirs) = (self.parts().0, other.parts().0);
        let are_other_cores = ours != theirs && !ours.is_empty() && !theirs.is_empty();
        // A term can make anything of an event.
        let has_terms = self.name.contains('=') || other.name.contains('=');
        self.is_like(other)
            && !has_terms
            && (are_other_cores || !self.levels().contains(|level| other.levels().contains(level)))
    }

    /// The event of which these are the [complementary](Event::complements) parts.
    pub fn whole(parts: &[&Event]) -> Event {
        let is_counted = |&level: &char| parts.iter().any(|part| part.levels().contains(level));
        let levels: String = "ukh".chars().filter(is_counted).collect();
        let plain = parts[0].plain_name();
        let name =
            if levels.starts_with("uk") { plain.into() } else { format!("{plain}:{levels}") };
        Event { name, unit: parts[0].unit }
    }

    /// Whether `--event wanted` means this event.
    pub fn answers_to(&self, wanted: &str) -> bool {
        self.name == wanted || self.plain_name() == wanted
    }

    /// Whether the two measure the same thing, so that runs with either can be merged or compared.
    pub fn is_like(&self, other: &Event) -> bool {
        // Folded stacks that were saved in format 1 or 2 have their weights as samples.
        let is_unspecified = |event: &Event| {
            event.name.is_empty() && (event.unit == Unit::Samples || !event.unit.is_known())
        };
        self.unit == other.unit && self.kind() == other.kind()
            || is_unspecified(self) && is_unspecified(other)
    }
}

fn split_modifiers(name: &str) -> (&str, &str) {
    let split = name.rsplit_once(':');
    split.filter(|(_, flags)| flags.chars().all(|c| MODIFIERS.contains(c))).unwrap_or((name, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modifiers_and_terms_are_not_part_of_the_plain_name() {
        for (name, plain) in [
            ("cpu-clock:pppH", "cpu-clock"),
            ("cpu_core/cycles/P", "cycles"),
            ("cpu-clock/call-graph=dwarf/u", "cpu-clock"),
            ("sched:sched_switch", "sched:sched_switch"),
        ] {
            assert_eq!(Event::new(name, true).plain_name(), plain);
        }
    }

    #[test]
    fn events_are_parts_of_one_only_if_they_cannot_overlap() {
        for (first, second, whole) in [
            ("cycles:u", "cycles:kP", Some("cycles")),
            ("cpu_atom/cycles/P", "cpu_core/cycles/P", Some("cycles")),
            ("cpu_atom/cycles:u/", "cpu_core/cycles/Pu", Some("cycles:u")),
            ("cpu-clock", "cpu-clock:u", None),
            ("cpu-clock", "task-clock", None),
            ("cycles:uk", "cycles:k", None),
            ("cycles:p", "cycles:pp", None),
            ("cycles", "cpu_core/cycles/", None),
            ("cycles:u", "instructions:k", None),
        ] {
            let [first, second] = [first, second].map(|name| Event::new(name, true));
            let joined = first.complements(&second).then(|| Event::whole(&[&first, &second]).name);
            assert_eq!(joined.as_deref(), whole, "{first:?}");
        }
    }

    #[test]
    fn only_the_same_event_in_the_same_unit_is_alike() {
        let clock = Event::new("cpu-clock:u", true);
        assert!(clock.is_like(&Event::new("cpu-clock", true)));
        assert!(clock.is_like(&Event::new("task-clock:RX", true)));
        assert!(!clock.is_like(&Event::new("cpu-clock", false)));
        assert!(!Event::new("cycles", true).is_like(&Event::new("page-faults", true)));
    }
}
