//! How much of their time threads have spent in the kernel of late: all that had no sample elsewhere.

/// A habit is that of about so many periods.
const MEMORY: f64 = 256.0;

/// In periods.
#[derive(Clone, Copy, Default)]
pub(super) struct Habit {
    pub(super) used: f64,
    pub(super) in_user_space: f64,
}

impl Habit {
    pub(super) fn follow(&mut self, latest: Habit) {
        let kept = (-latest.used.max(0.0) / MEMORY).exp();
        self.used = self.used * kept + latest.used;
        self.in_user_space = self.in_user_space * kept + latest.in_user_space;
    }

    /// It errs on the high side while there are few samples.
    pub(super) fn kernel_share(self) -> f64 {
        (self.used - self.in_user_space + 1.0).max(1.0) / (self.used + 1.0).max(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_habit_starts_wary_and_follows_a_change() {
        let mut habit = Habit::default();
        assert_eq!(habit.kernel_share(), 1.0);
        (0..500).for_each(|_| habit.follow(Habit { used: 4.0, in_user_space: 4.0 }));
        assert!(habit.kernel_share() < 0.005);
        (0..500).for_each(|_| habit.follow(Habit { used: 4.0, in_user_space: 2.0 }));
        assert!((habit.kernel_share() - 0.5).abs() < 0.01);
    }
}
