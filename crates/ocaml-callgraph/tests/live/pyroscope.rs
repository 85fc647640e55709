//! A stand-in for Pyroscope's ingest API on loopback. It enforces the rules of Pyroscope and of Parca.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use prost::Message;

#[derive(Message)]
pub(crate) struct Pprof {
    #[prost(message, repeated, tag = 1)]
    sample_types: Vec<Named>,
    #[prost(message, repeated, tag = 2)]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = 3)]
    mappings: Vec<Named>,
    #[prost(message, repeated, tag = 4)]
    locations: Vec<Named>,
    #[prost(message, repeated, tag = 5)]
    functions: Vec<Named>,
    #[prost(string, repeated, tag = 6)]
    pub(crate) strings: Vec<String>,
    #[prost(uint64, tag = 9)]
    pub(crate) start: u64,
    #[prost(uint64, tag = 10)]
    pub(crate) duration: u64,
    #[prost(message, tag = 11)]
    period_type: Option<Named>,
}

/// The first field of these messages is an id or a string's index.
#[derive(Message)]
struct Named {
    #[prost(uint64, tag = 1)]
    number: u64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = 1)]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = 2)]
    values: Vec<u64>,
    #[prost(message, repeated, tag = 3)]
    labels: Vec<Named>,
}

impl Pprof {
    /// The profile, or the rule that it breaks.
    pub(crate) fn accept(gzipped: &[u8]) -> Result<Pprof, &'static str> {
        let mut bytes = Vec::new();
        flate2::read::GzDecoder::new(gzipped).read_to_end(&mut bytes).map_err(|_| "not gzip")?;
        let it = Pprof::decode(&bytes[..]).map_err(|_| "not pprof in UTF-8")?;
        let is_in_sequence = |all: &[Named]| all.iter().zip(1..).all(|(it, id)| it.number == id);
        let is_string = |named: &Named| (1..it.strings.len() as u64).contains(&named.number);
        let is_sound = |sample: &Sample| {
            sample.values.len() == it.sample_types.len()
                && sample.labels.iter().all(is_string)
                && sample.locations.iter().all(|id| (1..=it.locations.len() as u64).contains(id))
        };
        let is_plain =
            |kind: &Named| is_string(kind) && !it.strings[kind.number as usize].contains('-');
        let now = UNIX_EPOCH.elapsed().unwrap().as_secs();
        let rules = [
            (bytes.len() <= 4 << 20, "too large"),
            (it.samples.len() <= 16_000, "too many samples"),
            (it.strings.first().is_some_and(String::is_empty), "string 0 is not empty"),
            (
                !it.sample_types.is_empty() && it.sample_types.iter().all(is_plain),
                "bad sample type",
            ),
            (it.period_type.as_ref().is_some_and(is_plain), "no period type"),
            (
                [&it.mappings, &it.locations, &it.functions].iter().all(|all| is_in_sequence(all)),
                "ids out of sequence",
            ),
            (it.samples.iter().all(is_sound), "bad sample"),
            (
                (now - 3600..now + 600).contains(&(it.start / 1_000_000_000)),
                "outside the ingestion window",
            ),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(it), |(_, rule)| Err(rule))
    }

    /// The sum of the second column, which is the first measure's weight.
    pub(crate) fn total(&self) -> u64 {
        self.samples.iter().map(|sample| sample.values[1]).sum()
    }
}

pub(crate) struct Taken {
    pub(crate) name: String,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) profile: Pprof,
}

/// What the server does with a request instead of taking it.
#[derive(Clone, Copy)]
pub(crate) enum Fault {
    /// It answers with this status, and repeats the request's headers.
    Status(u16),
    Stall,
}

pub(crate) struct Server {
    pub(crate) url: String,
    pub(crate) taken: Arc<Mutex<Vec<Taken>>>,
}

impl Server {
    /// The first requests get the faults, in order.
    pub(crate) fn start(faults: Vec<Fault>) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Server {
            url: format!("http://{}", listener.local_addr().unwrap()),
            taken: Arc::default(),
        };
        let (taken, mut faults) = (Arc::clone(&server.taken), faults.into_iter());
        std::thread::spawn(move || {
            listener.incoming().for_each(|it| answer(&it.unwrap(), faults.next(), &taken))
        });
        server
    }
}

fn percent_decoded(text: &str) -> String {
    let mut parts = text.split('%');
    let first = parts.next().unwrap().to_owned();
    parts.fold(first, |all, it| {
        format!("{all}{}{}", char::from(u8::from_str_radix(&it[..2], 16).unwrap()), &it[2..])
    })
}

fn answer(mut stream: &TcpStream, fault: Option<Fault>, taken: &Mutex<Vec<Taken>>) {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> =
        (&mut reader).lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
    let headers: BTreeMap<String, String> = head[1..]
        .iter()
        .map(|it| it.split_once(": ").unwrap())
        .map(|(key, value)| (key.to_lowercase(), value.into()))
        .collect();
    let mut body = vec![0; headers["content-length"].parse().unwrap()];
    reader.read_exact(&mut body).unwrap();
    let query = head[0].strip_prefix("POST /ingest?").unwrap().trim_end_matches(" HTTP/1.1");
    let query: BTreeMap<&str, &str> =
        query.split('&').map(|it| it.split_once('=').unwrap()).collect();
    let name = percent_decoded(query["name"]);
    let is_service = |it: &str| {
        !it.is_empty() && it.chars().all(|it| it.is_ascii_alphanumeric() || "_.-/".contains(it))
    };
    let is_sound = query["format"] == "pprof" && is_service(name.split('{').next().unwrap());
    let (status, text) = match (fault, Pprof::accept(&body)) {
        (Some(Fault::Stall), _) => return std::thread::sleep(Duration::from_secs(60)),
        (Some(Fault::Status(status)), _) => (status, format!("{headers:?}")),
        _ if !is_sound => (400, "bad request".into()),
        (_, Err(rule)) => (422, rule.into()),
        (_, Ok(profile)) => {
            taken.lock().unwrap().push(Taken { name, headers, profile });
            (200, String::new())
        }
    };
    let _ = write!(
        stream,
        "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{text}",
        text.len()
    );
}
