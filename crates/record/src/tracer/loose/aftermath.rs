//! The events of spells that have ended. A fork or a signal may be under way then, so they stay open a while.

use std::time::{Duration, Instant};

use super::Spell;
use crate::event::Event;
use crate::thread::Thread;

const LINGER: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Aftermath {
    /// By process.
    breakpoints: Vec<Lingering<u32>>,
    news_sources: Vec<Lingering<Thread>>,
}

struct Lingering<Owner> {
    owner: Owner,
    since: Instant,
    _events: Vec<Event>,
}

impl Aftermath {
    pub(super) fn add(&mut self, pid: u32, spell: Option<Spell>) {
        let Some(Spell { breakpoints, news_sources, .. }) = spell else { return };
        let since = Instant::now();
        self.breakpoints.push(Lingering { owner: pid, since, _events: breakpoints });
        let sources = news_sources.into_iter();
        self.news_sources.extend(sources.map(|(owner, _events)| Lingering {
            owner,
            since,
            _events,
        }));
    }

    /// A fork can take any time, so that of a thread which may be in one does not count.
    pub(super) fn expire(&mut self, may_be_forking: impl Fn(Thread) -> bool) {
        let now = Instant::now();
        for sources in self.news_sources.iter_mut().filter(|sources| may_be_forking(sources.owner))
        {
            sources.since = now;
        }
        self.breakpoints.retain(|breakpoints| now - breakpoints.since < LINGER);
        self.news_sources.retain(|sources| now - sources.since < LINGER);
    }

    pub(super) fn drop_breakpoints(&mut self, pid: u32) {
        self.breakpoints.retain(|breakpoints| breakpoints.owner != pid);
    }

    pub(super) fn can_have_news(&self) -> bool {
        !self.news_sources.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn news_is_heard_until_a_while_after_the_slowest_fork() {
        let mut aftermath = Aftermath::default();
        let news_sources = vec![(Thread::first(7), Vec::new())];
        let spell = Spell { breakpoints: Vec::new(), news_sources, vetted_at: Instant::now() };
        aftermath.add(7, Some(spell));
        let heard_a_while_later = [true, false].map(|may_be_forking| {
            std::thread::sleep(LINGER);
            aftermath.expire(|_| may_be_forking);
            aftermath.can_have_news()
        });
        assert_eq!(heard_a_while_later, [true, false]);
    }
}
