//! Showing on a terminal how far a long run has got.

use std::fs::File;
use std::io::{self, IsTerminal, Seek};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// A run shorter than this shows nothing.
const PATIENCE: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(100);

/// What is being done, and if that is to read a file, a handle that shares its position.
type Task = (String, Option<File>);

pub(crate) struct Progress {
    bar: ProgressBar,
    is_shown: bool,
    /// The thread starts with the first task, since `record` forks and must have no thread by then.
    ticker: Mutex<Option<(Sender<Task>, JoinHandle<()>)>>,
}

impl Progress {
    pub(crate) fn new(is_quiet: bool) -> Progress {
        let is_shown = !is_quiet && io::stderr().is_terminal();
        Progress { bar: ProgressBar::hidden(), is_shown, ticker: Mutex::default() }
    }

    pub(crate) fn watch(&self, name: &str, file: &File) {
        self.begin((format!("reading {name}"), file.try_clone().ok()));
    }

    /// Shows a step whose length is not known.
    pub(crate) fn step(&self, name: &str) {
        self.begin((name.into(), None));
    }

    fn begin(&self, task: Task) {
        let Some(mut ticker) = self.ticker.lock().ok().filter(|_| self.is_shown) else { return };
        let (sender, _) = ticker.get_or_insert_with(|| {
            let (bar, (sender, tasks)) = (self.bar.clone(), mpsc::channel());
            (sender, std::thread::spawn(move || show(&bar, &tasks)))
        });
        let _only_a_display = sender.send(task);
    }

    /// Runs `print` with the bar out of the way.
    pub(crate) fn aside(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }

    pub(crate) fn finish(&self) {
        if let Some((sender, thread)) = self.ticker.lock().ok().and_then(|mut ticker| ticker.take())
        {
            drop(sender);
            let _only_a_display = thread.join();
        }
    }
}

fn show(bar: &ProgressBar, tasks: &Receiver<Task>) {
    let (start, mut file) = (Instant::now(), None);
    loop {
        match tasks.recv_timeout(TICK) {
            Ok((message, next)) => {
                let metadata = next.as_ref().and_then(|file| file.metadata().ok());
                let length = metadata.filter(|it| it.is_file()).map(|it| it.len());
                let template = match length {
                    Some(_) => "{msg} {wide_bar} {bytes}/{total_bytes} {elapsed}",
                    None => "{msg} {spinner} {elapsed}",
                };
                ProgressStyle::with_template(template).into_iter().for_each(|it| bar.set_style(it));
                bar.set_length(length.unwrap_or(0));
                bar.set_message(output::text::printable(&message).into_owned());
                file = next;
            }
            Err(RecvTimeoutError::Timeout) if start.elapsed() < PATIENCE => {}
            Err(RecvTimeoutError::Timeout) => {
                if bar.is_hidden() {
                    bar.set_draw_target(ProgressDrawTarget::stderr());
                }
                bar.set_position(
                    file.as_mut().and_then(|it| it.stream_position().ok()).unwrap_or(0),
                );
                bar.tick();
            }
            Err(RecvTimeoutError::Disconnected) => return bar.finish_and_clear(),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.finish();
    }
}
