//! When a thread may go loose. To let it go and take it back costs as much as tens of stops.

/// The stops that must pass first. They double with each failure, and each short spell.
const FEWEST_STOPS: u32 = 8;
const MOST_STOPS: u32 = 4096;
/// A spell is short unless it has this many samples for each of those stops.
const LONG_SPELL: u32 = 4;

pub(crate) struct Parole {
    stops_left: u32,
    stops: u32,
    own_samples: u32,
}

impl Default for Parole {
    fn default() -> Parole {
        Parole { stops_left: FEWEST_STOPS, stops: FEWEST_STOPS, own_samples: 0 }
    }
}

impl Parole {
    /// Counts a stop, and says whether there have been enough.
    pub(super) fn note_stop(&mut self) -> bool {
        self.stops_left = self.stops_left.saturating_sub(1);
        self.stops_left == 0
    }

    pub(super) fn note_own_sample(&mut self) {
        self.own_samples = self.own_samples.saturating_add(1);
    }

    pub(super) fn revoke(&mut self) {
        let was_long = std::mem::take(&mut self.own_samples) >= LONG_SPELL * self.stops;
        self.stops = if was_long { FEWEST_STOPS } else { (2 * self.stops).min(MOST_STOPS) };
        self.stops_left = self.stops;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_spells_grow_rare_until_there_is_a_long_one() {
        let mut parole = Parole::default();
        let mut stops_after_spell_of = |samples| {
            (0..samples).for_each(|_| parole.note_own_sample());
            parole.revoke();
            (1..).find(|_| parole.note_stop()).unwrap()
        };
        assert_eq!([0, 10, 100, 1000].map(&mut stops_after_spell_of), [16, 32, 64, 8]);
        assert_eq!([0; 40].map(stops_after_spell_of)[39], MOST_STOPS);
    }
}
