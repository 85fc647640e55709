//! Busy threads that go untraced, to sample themselves with our handler.
//!
//! A traced thread stops for every signal, so only an untraced one gains by the handler. A process
//! has a spell while any of its threads is loose. Whenever anything happens that tracing would have
//! dealt with, the spell ends and all are traced again.

mod aftermath;
mod family;
mod parole;
mod recall;
mod release;
mod tending;

use std::time::Instant;

use aftermath::Aftermath;
use nix::poll::PollFd;
pub(super) use parole::Parole;
use rustc_hash::FxHashMap;

use super::{Traced, Tracer};
use crate::event::Event;
use crate::excerpt::Excerpt;
use crate::meter::{Meter, Time};
use crate::news::News;
use crate::patience::Patience;
use crate::resident::Resident;
use crate::thread::Thread;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Leash {
    #[default]
    Held,
    Loose,
    /// Loose, but traced until its next stop.
    Probed,
    /// A process's first thread that has ended untraced, or that we may not trace again.
    Gone,
}

/// What we need once a first thread goes loose.
pub(super) struct Spells {
    news: News,
    patience: Patience,
    hosts: FxHashMap<u32, Host>,
    aftermath: Aftermath,
    stacks: Excerpt,
}

/// A process that has our handler.
struct Host {
    resident: Resident,
    /// With its id, this tells it from any later process.
    start_time: u64,
    spell: Option<Spell>,
    last_tries: u32,
}

struct Spell {
    /// On all threads.
    breakpoints: Vec<Event>,
    /// On the loose ones.
    news_sources: Vec<(Thread, Vec<Event>)>,
    /// When we last made sure that the process is not fragile.
    vetted_at: Instant,
}

impl Spells {
    fn new() -> Option<Spells> {
        let (hosts, aftermath, stacks) = Default::default();
        Some(Spells {
            news: News::new()?,
            patience: Patience::new().ok()?,
            hosts,
            aftermath,
            stacks,
        })
    }

    /// What to wait for besides signals. Without any, the wait is quicker.
    pub(super) fn readiness(&self) -> impl Iterator<Item = PollFd<'_>> {
        let can_have_news =
            self.aftermath.can_have_news() || self.hosts.values().any(|host| host.spell.is_some());
        self.news.readiness().filter(move |_| can_have_news)
    }
}

fn time_of(meter: &mut Option<Box<dyn Meter>>) -> Option<&mut Time> {
    meter.as_mut()?.as_time()
}

impl Tracer<'_> {
    fn host(&mut self, pid: u32) -> Option<&mut Host> {
        self.spells.as_mut()?.hosts.get_mut(&pid)
    }

    fn host_ids(&self) -> Vec<u32> {
        self.spells.iter().flat_map(|spells| spells.hosts.keys().copied()).collect()
    }

    fn threads_with(&self, pid: u32, leashes: &[Leash]) -> Vec<Thread> {
        let is_chosen = |traced: &&Traced| leashes.contains(&traced.leash);
        self.threads_in(pid).filter(is_chosen).map(|traced| traced.thread).collect()
    }
}
