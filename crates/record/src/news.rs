//! What becomes of threads that we do not trace: the kernel logs their children, execs, new code and ends.

use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags};

use crate::event::{Entry, Event, Log};
use crate::proc;
use crate::thread::Thread;

const LOG_PAGES: usize = 8;

/// An event that children inherit can only be logged by processor.
pub(crate) struct News(Vec<(i32, Event, Log)>);

impl News {
    pub(crate) fn new() -> Option<News> {
        let ours = Thread { pid: std::process::id(), tid: nix::unistd::gettid().as_raw() as u32 };
        let open = |processor| {
            let event = Event::for_news(ours, processor, false).ok()?;
            event.log(LOG_PAGES).ok().map(|log| (processor, event, log))
        };
        proc::online_processors()?.into_iter().map(open).collect::<Option<_>>().map(News)
    }

    /// We hear of the thread and all that it makes from now on, for as long as these events are open.
    pub(crate) fn subscribe(&self, thread: Thread) -> Option<Vec<Event>> {
        let open = |(processor, owner, _): &(i32, Event, Log)| {
            let event = Event::for_news(thread, *processor, true).ok()?;
            event.share_log_of(owner).ok().map(|()| event)
        };
        self.0.iter().map(open).collect()
    }

    /// In no order.
    pub(crate) fn take(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        self.0.iter().for_each(|(.., log)| log.drain(|entry| entries.push(entry)));
        entries
    }

    pub(crate) fn readiness(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.0.iter().map(|(_, event, _)| PollFd::new(event.as_fd(), PollFlags::POLLIN))
    }
}
