//! Sending profiles to Pyroscope's ingest API, from a thread that nothing else waits for.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use profile::{Profile, Run};
use ureq::http::{HeaderValue, Uri};

use crate::arguments::Continuous;
use crate::messages::{Messages, say};

const MAX_QUEUED: usize = 32;
/// The server adds five labels of its own to these, and takes 30.
const MAX_LABELS: usize = 24;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause before another try doubles from the first of these to the second.
const PAUSES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(30)];
/// A profile that has not been taken by this age makes room for a newer one.
const MAX_AGE: Duration = Duration::from_secs(600);
/// When the recording is over, the queue has this long to empty.
const LAST_WAIT: Duration = Duration::from_secs(3);
const SERVICE_NAME: &str = "service_name";

pub(super) struct Pusher {
    server: Arc<Server>,
    /// It starts with the first profile, since the recorder forks before that.
    sender: Option<(SyncSender<Upload>, JoinHandle<()>)>,
    made: u64,
}

struct Server {
    url: String,
    labels: Vec<(String, String)>,
    headers: Vec<(&'static str, HeaderValue)>,
    /// What no message may show, even if the server repeats it.
    secrets: Vec<String>,
    taken: AtomicU64,
}

struct Upload {
    service: String,
    start: SystemTime,
    end: SystemTime,
    bytes: Vec<u8>,
    made_at: Instant,
}

struct Failure {
    why: String,
    may_pass: bool,
}

impl Pusher {
    /// The pusher that the options ask for, if any.
    pub(super) fn new(options: &Continuous) -> Result<Option<Pusher>> {
        let server =
            options.push.as_deref().map(|url| Server::new(url, &options.label)).transpose()?;
        Ok(server.map(|server| Pusher { server: server.into(), sender: None, made: 0 }))
    }

    /// Queues the profile, and never waits.
    pub(super) fn send(&mut self, profile: &Profile, start: SystemTime) {
        self.made += 1;
        let mut bytes = Vec::new();
        if let Err(error) = saved::write_for_server(profile, &mut bytes) {
            return dropped(start, &error.to_string());
        }
        let run = Run::summary(&profile.runs);
        let program = run.command_line.first().and_then(|it| Path::new(it).file_name()?.to_str());
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "_.-".contains(letter);
        let service = program.unwrap_or("ocaml").replace(|letter| !is_allowed(letter), "_");
        let end = start + run.elapsed.unwrap_or_default();
        let (sender, _) = self.sender.get_or_insert_with(|| {
            let (server, (sender, queue)) =
                (Arc::clone(&self.server), mpsc::sync_channel(MAX_QUEUED));
            (
                sender,
                std::thread::spawn(move || queue.into_iter().for_each(|it| server.deliver(&it))),
            )
        });
        if sender.try_send(Upload { service, start, end, bytes, made_at: Instant::now() }).is_err()
        {
            dropped(start, &format!("{MAX_QUEUED} others are waiting for the server"));
        }
    }

    /// Waits briefly for the queue, and says how many profiles the server has taken.
    pub(super) fn finish(self, messages: &Messages) {
        let (worker, since) = (self.sender.map(|(_, worker)| worker), Instant::now());
        while worker.as_ref().is_some_and(|it| !it.is_finished()) && since.elapsed() < LAST_WAIT {
            std::thread::sleep(Duration::from_millis(10));
        }
        match (self.server.taken.load(Ordering::Relaxed), self.made) {
            (taken, made) if taken == made => {
                messages.note(&format!("the server took {taken} of {made} profiles"))
            }
            (taken, made) => say(&format!(
                "the server took {taken} of {made} profiles, and the rest were dropped"
            )),
        }
    }
}

fn dropped(start: SystemTime, why: &str) {
    say(&format!(
        "dropped the profile of {} unsent: {why}",
        humantime::format_rfc3339_seconds(start)
    ));
}

impl Server {
    fn new(url: &str, labels: &[(String, String)]) -> Result<Server> {
        // The address is not repeated here, as it may hold a password.
        ensure!(
            !url.contains(['@', '?', '#']),
            "--push takes no credentials or query in its address; set PYROSCOPE_BASIC_AUTH_USER and PYROSCOPE_BASIC_AUTH_PASSWORD, or PYROSCOPE_AUTH_TOKEN"
        );
        ensure!(
            url.parse::<Uri>().is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https"))),
            "--push needs the server's address, such as http://localhost:4040"
        );
        ensure!(
            labels.len() <= MAX_LABELS,
            "the server takes at most {MAX_LABELS} labels; leave some out"
        );
        let [user, password, token, tenant] =
            ["BASIC_AUTH_USER", "BASIC_AUTH_PASSWORD", "AUTH_TOKEN", "TENANT_ID"].map(|name| {
                std::env::var(format!("PYROSCOPE_{name}")).ok().filter(|it| !it.is_empty())
            });
        let basic = (user.is_some() || password.is_some()).then(|| {
            let pair =
                format!("{}:{}", user.unwrap_or_default(), password.as_deref().unwrap_or_default());
            base64::engine::general_purpose::STANDARD.encode(pair)
        });
        let authorization = basic
            .as_ref()
            .map(|it| format!("Basic {it}"))
            .or(token.as_ref().map(|it| format!("Bearer {it}")));
        let mut headers = Vec::new();
        for (name, value) in [("Authorization", authorization), ("X-Scope-OrgID", tenant)] {
            let value = value.map(HeaderValue::try_from).transpose().ok();
            let value = value.context(
                "a PYROSCOPE_ variable has a line break or a control character; remove it",
            )?;
            headers.extend(value.map(|value| (name, value)));
        }
        Ok(Server {
            url: format!("{}/ingest", url.trim_end_matches('/').trim_end_matches("/ingest")),
            labels: labels.to_vec(),
            headers,
            secrets: [basic, password, token].into_iter().flatten().collect(),
            taken: AtomicU64::new(0),
        })
    }

    fn deliver(&self, upload: &Upload) {
        let mut pause = PAUSES[0];
        while let Err(Failure { why, may_pass }) = self.post(upload) {
            let why = self.secrets.iter().fold(why, |why, secret| why.replace(secret, "(hidden)"));
            let why: String = why.trim_end().chars().take(300).collect();
            if !may_pass || upload.made_at.elapsed() > MAX_AGE {
                return dropped(upload.start, &why);
            } else if pause == PAUSES[0] {
                say(&format!("cannot push to {}, and will try again: {why}", self.url));
            }
            std::thread::sleep(pause);
            pause = (2 * pause).min(PAUSES[1]);
        }
        self.taken.fetch_add(1, Ordering::Relaxed);
    }

    fn post(&self, upload: &Upload) -> Result<(), Failure> {
        let labels = self.labels.iter().map(|(key, value)| format!("{key}={value}"));
        let seconds = |time: SystemTime| {
            time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().to_string()
        };
        // A label named so takes the place of the name before the braces.
        let service = if self.labels.iter().any(|(key, _)| key == SERVICE_NAME) {
            "ocaml"
        } else {
            &upload.service
        };
        let request = ureq::post(&self.url)
            .query("name", format!("{service}{{{}}}", labels.collect::<Vec<String>>().join(",")))
            .query_pairs([("from", seconds(upload.start)), ("until", seconds(upload.end))])
            .query_pairs([("format", "pprof"), ("spyName", "ocaml-callgraph")])
            .content_type("application/octet-stream");
        let request = self
            .headers
            .iter()
            .fold(request, |request, (name, value)| request.header(*name, value));
        // A redirect could lead the credentials to another server.
        let settings = request
            .config()
            .timeout_global(Some(REQUEST_TIMEOUT))
            .max_redirects(0)
            .http_status_as_error(false);
        let sent = settings.build().send(&upload.bytes);
        let mut response = sent.map_err(|error| {
            // This is how the TLS library's errors come.
            let is_tls =
                matches!(&error, ureq::Error::Io(it) if it.kind() == ErrorKind::InvalidData);
            let remedy = "; https:// needs a server with a certificate from a public authority";
            Failure { why: format!("{error}{}", if is_tls { remedy } else { "" }), may_pass: true }
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let said = response
            .body_mut()
            .with_config()
            .limit(1 << 16)
            .lossy_utf8(true)
            .read_to_string()
            .unwrap_or_default();
        let may_pass = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
        Err(Failure { why: format!("the server answered {status} {said}"), may_pass })
    }
}
