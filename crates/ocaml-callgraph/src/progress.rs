//! Showing on a terminal how far a long run has got.

use std::fs::File;
use std::io::{self, IsTerminal, Seek};
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// A run shorter than this shows nothing.
const PATIENCE: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(100);

/// An input's name and a handle that shares its position.
type Watched = (String, Option<File>);

pub(crate) struct Progress {
    bar: ProgressBar,
    ticker: Mutex<Option<(Sender<Watched>, JoinHandle<()>)>>,
}

impl Progress {
    pub(crate) fn new(is_quiet: bool) -> Progress {
        let bar = ProgressBar::hidden();
        let ticker = (!is_quiet && io::stderr().is_terminal()).then(|| {
            let (sender, receiver) = mpsc::channel::<Watched>();
            let (bar, start) = (bar.clone(), Instant::now());
            let tick = move || {
                let mut file = None;
                loop {
                    match receiver.recv_timeout(TICK) {
                        Ok((name, next)) => {
                            let length = next
                                .as_ref()
                                .and_then(|file| file.metadata().ok())
                                .filter(|m| m.is_file())
                                .map(|m| m.len());
                            let template = if length.is_some() {
                                "{msg} {wide_bar} {bytes}/{total_bytes} {elapsed}"
                            } else {
                                "{msg} {spinner} {elapsed}"
                            };
                            ProgressStyle::with_template(template)
                                .into_iter()
                                .for_each(|style| bar.set_style(style));
                            bar.set_length(length.unwrap_or(0));
                            bar.set_message(format!("reading {}", output::text::printable(&name)));
                            file = next;
                        }
                        Err(RecvTimeoutError::Timeout) if start.elapsed() < PATIENCE => {}
                        Err(RecvTimeoutError::Timeout) => {
                            if bar.is_hidden() {
                                bar.set_draw_target(ProgressDrawTarget::stderr());
                            }
                            bar.set_position(
                                file.as_mut()
                                    .and_then(|file| file.stream_position().ok())
                                    .unwrap_or(0),
                            );
                            bar.tick();
                        }
                        Err(RecvTimeoutError::Disconnected) => return bar.finish_and_clear(),
                    }
                }
            };
            (sender, std::thread::spawn(tick))
        });
        Progress { bar, ticker: Mutex::new(ticker) }
    }

    pub(crate) fn watch(&self, name: &str, file: &File) {
        if let Ok(Some((sender, _))) = self.ticker.lock().as_deref() {
            let _only_a_display = sender.send((name.into(), file.try_clone().ok()));
        }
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

impl Drop for Progress {
    fn drop(&mut self) {
        self.finish();
    }
}
