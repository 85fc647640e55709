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
}

impl Unit {
    /// The unit as a plural noun.
    pub fn name(self) -> &'static str {
        match self {
            Unit::Nanoseconds => "nanoseconds",
            Unit::Events => "events",
            Unit::Bytes => "bytes",
            Unit::Samples => "samples",
        }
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
            let is_clock = matches!(event.plain_name(), "cpu-clock" | "task-clock");
            event.unit = if is_clock { Unit::Nanoseconds } else { Unit::Events };
        }
        event
    }

    /// Whether it fires when a page is first touched.
    pub fn is_page_fault(&self) -> bool {
        matches!(self.plain_name(), "page-faults" | "faults" | "minor-faults" | "major-faults")
    }

    /// Whether it measures the bytes first touched.
    pub fn is_growth(&self) -> bool {
        self.unit == Unit::Bytes && self.is_page_fault()
    }

    /// The name without perf's modifiers and terms: `cycles` for `cycles:uP` or `cpu/cycles/u`.
    pub fn plain_name(&self) -> &str {
        let name = self.name.as_str();
        if let Some((before, rest)) = name.split_once('/') {
            let first_term = rest.split(['/', ',']).next().unwrap_or_default();
            let names_event = !first_term.is_empty() && !first_term.contains('=');
            return if names_event { first_term } else { before };
        }
        match name.rsplit_once(':') {
            Some((plain, flags)) if flags.chars().all(|c| "ukhIGHpPSDWeb".contains(c)) => plain,
            _ => name,
        }
    }

    /// Whether `--event wanted` means this event.
    pub fn answers_to(&self, wanted: &str) -> bool {
        self.name == wanted || self.plain_name() == wanted
    }

    /// Whether weights of the two events may be added.
    pub fn is_like(&self, other: &Event) -> bool {
        self.unit == other.unit && self.plain_name() == other.plain_name()
    }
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
    fn only_the_same_event_in_the_same_unit_is_alike() {
        let clock = Event::new("cpu-clock:u", true);
        assert!(clock.is_like(&Event::new("cpu-clock", true)));
        assert!(!clock.is_like(&Event::new("cpu-clock", false)));
        assert!(!Event::new("cycles", true).is_like(&Event::new("page-faults", true)));
    }
}
