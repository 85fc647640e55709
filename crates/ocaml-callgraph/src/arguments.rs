//! The commands and their options. These are a promise: they may grow, but not change.

use std::ffi::OsString;
use std::num::{NonZeroU16, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum, value_parser};
use profile::NamePattern;

use crate::explorer::Embedding;
use crate::filters::{Filters, OwnCode};

/// Where `record` saves its profile, unless it is told otherwise.
pub(crate) const SAVED_PROFILE: &str = "profile.pb.gz";
/// The same for `heap`.
pub(crate) const SAVED_HEAP: &str = "heap.pb.gz";

/// Call graphs and flamegraphs for native OCaml programs built without frame pointers.
///
/// Without a command, draws a flamegraph, or with `-o FILE.html` writes the explorer.
#[derive(Debug, Parser)]
#[command(
    name = "ocaml-callgraph",
    version,
    args_conflicts_with_subcommands = true,
    max_term_width = 100
)]
#[command(after_help = "Example:
  perf record --call-graph dwarf ./my_program.exe
  perf script | ocaml-callgraph > flame.svg")]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
    #[command(flatten)]
    pub(crate) flamegraph: Flamegraph,
    /// Say why a binary was refused or a stack stopped
    #[arg(short, long, global = true, help_heading = None::<&str>)]
    pub(crate) verbose: bool,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// List functions with their exclusive and inclusive cost
    #[command(
        after_help = "Example:\n  ocaml-callgraph report --tree --only-own\n  ocaml-callgraph report --by category\n  ocaml-callgraph report --function compare_val"
    )]
    Report(Report),
    /// Show source lines with their cost
    #[command(after_help = "Example:\n  ocaml-callgraph annotate --function 'Main\\.run$'")]
    Annotate(Annotate),
    /// Write the profile for another tool
    #[command(after_help = "Example:\n  ocaml-callgraph export --format pprof -o profile.pb.gz")]
    Export(Export),
    /// Compare two builds, and tell a regression from noise
    #[command(
        after_help = "Example:\n  ocaml-callgraph diff old.pb.gz perf.data -o diff.svg\n  ocaml-callgraph diff old-runs/ new-runs/ --format markdown --fail-above 5"
    )]
    Diff(Diff),
    #[command(flatten)]
    Live(LiveCommand),
    /// Show what is alive in a program's heap, who holds it, and where its resident memory is
    #[command(
        after_help = "Example:\n  ocaml-callgraph heap --pid 1234 -o early.pb.gz\n  ocaml-callgraph heap --core core.1234\n  ocaml-callgraph heap -- ./my_program.exe args"
    )]
    Heap(Heap),
    /// Show what a binary offers: OCaml version, frame tables, frame pointers, debug information
    #[command(after_help = "Example:\n  ocaml-callgraph inspect ./my_program.exe")]
    Inspect {
        /// An executable, a shared object or a .cmxs plugin
        binary: PathBuf,
    },
    /// Write the man pages and shell completions under DIR, laid out as in /usr/share
    #[command(hide = true, after_help = "Example:\n  ocaml-callgraph manual ~/.local/share")]
    Manual {
        #[arg(value_name = "DIR")]
        directory: PathBuf,
    },
}

/// The commands that work on a running process.
#[derive(Debug, Subcommand)]
pub(crate) enum LiveCommand {
    /// Run a program, or attach to one, and take exact stacks without perf
    #[command(
        after_help = "Example:\n  ocaml-callgraph record -- ./my_program.exe args\n  ocaml-callgraph record --pid 1234 --duration 10 -o flame.svg"
    )]
    Record(Record),
    /// Print every thread's state and stack: where is it stuck?
    #[command(after_help = "Example:\n  ocaml-callgraph dump --pid 1234")]
    Dump(Dump),
    /// Watch a running process's costliest functions, live
    #[command(after_help = "Example:\n  ocaml-callgraph top --pid 1234")]
    Top(Top),
}

/// What every command that makes one thing from one profile takes.
#[derive(Debug, Args)]
pub(crate) struct Job {
    /// Recordings, or folders of them, to read and merge; `-` is standard input [default: what is piped
    /// in, else ./perf.data, else ./profile.pb.gz, else ./heap.pb.gz]
    #[arg(value_name = "INPUT")]
    pub(crate) inputs: Vec<PathBuf>,
    /// Write to FILE instead of standard output
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) reading: Reading,
    #[command(flatten)]
    pub(crate) filters: Filters,
}

#[derive(Debug, Args)]
pub(crate) struct Flamegraph {
    /// Start from the sampled functions, and hang their callers below them
    #[arg(long)]
    pub(crate) inverted: bool,
    /// The picture's title
    #[arg(long, value_name = "TEXT")]
    pub(crate) title: Option<String>,
    #[command(flatten)]
    pub(crate) job: Job,
    #[command(flatten)]
    pub(crate) embedding: Embedding,
}

#[derive(Debug, Args)]
pub(crate) struct Report {
    /// The form of the report
    #[arg(long, value_enum, default_value = "text")]
    pub(crate) format: ReportFormat,
    /// What a row stands for
    #[arg(long, value_enum, default_value = "function")]
    pub(crate) by: By,
    /// Show the call tree, and not a table
    #[arg(long, conflicts_with_all = ["by", "sort"])]
    pub(crate) tree: bool,
    /// Only the functions that match, with their callers and callees; with --tree, its roots
    #[arg(long, value_name = "REGEX")]
    pub(crate) function: Option<NamePattern>,
    /// The column to sort by
    #[arg(long, value_enum, default_value = "exclusive")]
    pub(crate) sort: Sort,
    /// The most rows; 0 is all [default: 40 on a terminal, else all]
    #[arg(short = 'n', long, value_name = "N")]
    pub(crate) limit: Option<usize>,
    #[command(flatten)]
    pub(crate) job: Job,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum ReportFormat {
    Text,
    Json,
    Csv,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum By {
    Function,
    Module,
    Library,
    Line,
    Category,
    Process,
    Thread,
    Domain,
    Block,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Sort {
    Exclusive,
    Inclusive,
    Gc,
    Runtime,
    Promoted,
    Name,
}

#[derive(Debug, Args)]
pub(crate) struct Annotate {
    /// The functions to show
    #[arg(long, value_name = "REGEX")]
    pub(crate) function: NamePattern,
    /// A directory to look for sources in; may be repeated
    #[arg(long, value_name = "DIR")]
    pub(crate) source_dir: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) job: Job,
}

#[derive(Debug, Args)]
pub(crate) struct Export {
    /// The format to write
    #[arg(long, value_enum)]
    pub(crate) format: ExportFormat,
    #[command(flatten)]
    pub(crate) job: Job,
    #[command(flatten)]
    pub(crate) embedding: Embedding,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum ExportFormat {
    /// One line a stack, for flamegraph tools
    Folded,
    /// The saved profile, which every command and `go tool pprof` read
    Pprof,
    /// pprof within the limits of Pyroscope and Parca, with estimates marked in the names
    Pyroscope,
    /// For speedscope.app
    Speedscope,
    /// For KCachegrind and callgrind_annotate
    Callgrind,
    /// The call graph, for Graphviz
    Dot,
    /// The samples with their unwound stacks, as `perf script` text
    PerfScript,
    /// For the Firefox Profiler
    Firefox,
    /// The explorer: one page with the timeline, flamegraph, functions and source
    Html,
}

#[derive(Debug, Args)]
pub(crate) struct Diff {
    /// The old build's recording, or a folder of its repeated runs
    pub(crate) old: PathBuf,
    /// The same of the new build
    pub(crate) new: PathBuf,
    /// Draw the difference in FILE.svg, or write the explorer to FILE.html; any other FILE gets the table
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
    /// The form of the table
    #[arg(long, value_enum, default_value = "text")]
    pub(crate) format: DiffFormat,
    /// The picture's title
    #[arg(long, value_name = "TEXT")]
    pub(crate) title: Option<String>,
    /// The change to sort the functions by
    #[arg(long, value_enum, default_value = "exclusive")]
    pub(crate) sort: DiffSort,
    /// Compare shares of a run, and not absolute cost
    #[arg(long)]
    pub(crate) normalize: bool,
    /// Exit with 1 if the program or a function grew beyond noise, by more than PERCENT of the old total
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    pub(crate) fail_above: Option<f64>,
    /// The most functions; 0 is all [default: 25 on a terminal and in Markdown, else all]
    #[arg(short = 'n', long, value_name = "N")]
    pub(crate) limit: Option<usize>,
    /// A binary of the old build that is no longer at its path; may be repeated
    #[arg(long, value_name = "PATH")]
    pub(crate) old_binary: Vec<PathBuf>,
    /// The same of the new build
    #[arg(long, value_name = "PATH")]
    pub(crate) new_binary: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) reading: Reading,
    #[command(flatten)]
    pub(crate) filters: Filters,
    #[command(flatten)]
    pub(crate) embedding: Embedding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum DiffFormat {
    Text,
    Json,
    Markdown,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum DiffSort {
    Exclusive,
    Inclusive,
    Name,
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse::<f64>().ok();
    number
        .filter(|number| number.is_finite() && *number >= 0.0)
        .ok_or("give a percentage, such as 5")
}

#[derive(Debug, Args)]
pub(crate) struct Record {
    /// The program to run, and its arguments
    #[arg(trailing_var_arg = true, required_unless_present = "pid")]
    pub(crate) command: Vec<OsString>,
    /// Attach to a running process instead
    #[arg(short, long, conflicts_with = "command", value_parser = value_parser!(u32).range(1..1 << 31))]
    pub(crate) pid: Option<u32>,
    /// The profile to save; FILE.svg gets the flamegraph, and FILE.html the explorer. May be repeated.
    /// With --every, a folder [default: profile.pb.gz]
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: Vec<PathBuf>,
    /// The picture's title
    #[arg(long, value_name = "TEXT")]
    pub(crate) title: Option<String>,
    #[command(flatten)]
    pub(crate) own: OwnCode,
    /// Samples a second of processor time
    #[arg(short = 'F', long, value_name = "HZ", default_value_t = 499, value_parser = value_parser!(u32).range(1..=10_000))]
    pub(crate) frequency: u32,
    /// Measure every thread's time by the clock, waiting included, beside processor time
    #[arg(long, conflicts_with_all = ["alloc", "faults"])]
    pub(crate) wall: bool,
    /// Measure the bytes allocated in OCaml's heaps, and not time
    #[arg(long)]
    pub(crate) alloc: bool,
    /// Measure the bytes that stay alive, by the code that allocated them, and how long the others lived
    #[arg(long, conflicts_with_all = ["wall", "alloc", "faults"])]
    pub(crate) live: bool,
    /// Measure the bytes first touched, by kind of memory, and not time
    #[arg(long, conflicts_with_all = ["alloc", "frequency"])]
    pub(crate) faults: bool,
    /// In an Lwt program, show the promises that wait for each callback in place of the scheduler
    #[arg(long)]
    pub(crate) awaits: bool,
    /// Does nothing: no code is ever put into the program. It is accepted for older scripts
    #[arg(long = "no-inject", hide = true)]
    _no_inject: bool,
    /// Stop recording after this long; the program runs on
    #[arg(short, long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub(crate) duration: Option<Duration>,
    /// Print nothing but errors
    #[arg(short, long)]
    pub(crate) quiet: bool,
    #[command(flatten)]
    pub(crate) embedding: Embedding,
    #[command(flatten)]
    pub(crate) continuous: Continuous,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Continuous profiles")]
pub(crate) struct Continuous {
    /// Make one profile for each interval of this length, and write it into the folder that -o names
    #[arg(long, value_name = "SECONDS", value_parser = parse_interval, conflicts_with_all = ["live", "only_own", "title"])]
    pub(crate) every: Option<Duration>,
    /// Keep only so many of the newest profiles in the folder
    #[arg(long, value_name = "N", requires = "every")]
    pub(crate) keep: Option<NonZeroUsize>,
    /// Send each profile to the Pyroscope server at URL. Credentials come from PYROSCOPE_BASIC_AUTH_USER and
    /// PYROSCOPE_BASIC_AUTH_PASSWORD, or PYROSCOPE_AUTH_TOKEN; the tenant from PYROSCOPE_TENANT_ID
    #[arg(long, value_name = "URL", requires = "every")]
    pub(crate) push: Option<String>,
    /// A label for the server; may be repeated [default: service_name is the program's]
    #[arg(long, value_name = "KEY=VALUE", requires = "push", value_parser = parse_label)]
    pub(crate) label: Vec<(String, String)>,
}

fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    let interval =
        parse_seconds(text).ok().filter(|it| (0.1..=86_400.0).contains(&it.as_secs_f64()));
    interval.ok_or("give a number of seconds from 0.1 to 86400, such as 10")
}

/// Pyroscope has no way to quote a label.
fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("give a key and a value, such as region=eu")?;
    let is_name = key.starts_with(|it: char| it.is_ascii_alphabetic())
        && key.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    if !is_name || key.len() > 1024 {
        Err("a key starts with a letter, and has only letters, digits and _")
    } else if value.trim().is_empty() || value.len() > 2048 || value.contains([',', '{', '}']) {
        Err("a value has 1 to 2048 bytes, and no comma or brace")
    } else {
        Ok((key.into(), value.into()))
    }
}

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("target").required(true).args(["command", "pid", "core"])))]
pub(crate) struct Heap {
    /// The program to run, and its arguments; its heap is taken as it exits
    #[arg(trailing_var_arg = true)]
    pub(crate) command: Vec<OsString>,
    /// Take the heap of a running process instead, which pauses meanwhile
    #[arg(short, long, conflicts_with_all = ["command", "core"], value_parser = value_parser!(u32).range(1..1 << 31))]
    pub(crate) pid: Option<u32>,
    /// Read a core file instead
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    pub(crate) core: Option<PathBuf>,
    /// The core's program or a plugin, if that is no longer at its path; may be repeated
    #[arg(long, value_name = "PATH", requires = "core", conflicts_with_all = ["pid", "command"])]
    pub(crate) binary: Vec<PathBuf>,
    /// The profile to save; FILE.svg gets the flamegraph, and FILE.html the explorer. May be repeated
    #[arg(short, long, value_name = "FILE", default_value = SAVED_HEAP)]
    pub(crate) output: Vec<PathBuf>,
    /// The picture's title
    #[arg(long, value_name = "TEXT")]
    pub(crate) title: Option<String>,
    #[command(flatten)]
    pub(crate) own: OwnCode,
    /// Print nothing but errors
    #[arg(short, long)]
    pub(crate) quiet: bool,
    #[command(flatten)]
    pub(crate) embedding: Embedding,
}

#[derive(Debug, Args)]
pub(crate) struct Dump {
    /// The process
    #[arg(short, long, value_parser = value_parser!(u32).range(1..1 << 31))]
    pub(crate) pid: u32,
    /// The form of the listing
    #[arg(long, value_enum, default_value = "text")]
    pub(crate) format: DumpFormat,
    /// Write to FILE instead of standard output
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) own: OwnCode,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum DumpFormat {
    Text,
    Json,
}

#[derive(Debug, Args)]
pub(crate) struct Top {
    /// The process
    #[arg(short, long, value_parser = value_parser!(u32).range(1..1 << 31))]
    pub(crate) pid: u32,
    /// Samples a second
    #[arg(short = 'F', long, value_name = "HZ", default_value_t = 199, value_parser = value_parser!(u32).range(1..=10_000))]
    pub(crate) frequency: u32,
    /// How many of the last seconds the table covers
    #[arg(long, value_name = "SECONDS", default_value_t = 5, value_parser = value_parser!(u16).range(1..=600))]
    pub(crate) window: u16,
    /// Begin with wall time, waiting included
    #[arg(long)]
    pub(crate) wall: bool,
    #[command(flatten)]
    pub(crate) own: OwnCode,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.strip_suffix('s').unwrap_or(text).parse::<f64>().ok();
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or("give a number of seconds, such as 10 or 0.5")
}

/// How to read a profile.
#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Reading")]
pub(crate) struct Reading {
    /// A recorded binary that is no longer at its path; may be repeated
    #[arg(long, value_name = "PATH")]
    pub(crate) binary: Vec<PathBuf>,
    /// Look for binaries under DIR, as if it were the recording machine's root
    #[arg(long, value_name = "DIR")]
    pub(crate) symfs: Option<PathBuf>,
    /// The recording that `perf script` text was printed from [default: ./perf.data, if it matches]
    #[arg(long, value_name = "FILE")]
    pub(crate) perf_data: Option<PathBuf>,
    /// Take stacks from the text alone
    #[arg(long, conflicts_with = "perf_data")]
    pub(crate) no_perf_data: bool,
    /// The event to show [default: the first that has samples]
    #[arg(long, value_name = "NAME")]
    pub(crate) event: Option<String>,
    /// Whether the result holds every event, and not only the one that is shown.
    #[arg(skip)]
    pub(crate) keeps_all_events: bool,
    /// Whether the result needs to know what the sources were like.
    #[arg(skip)]
    pub(crate) checks_sources: bool,
    /// Show only observed frames, and no estimates
    #[arg(long)]
    pub(crate) exact_only: bool,
    /// Leave out the frames of inlined calls
    #[arg(long)]
    pub(crate) no_inline: bool,
    /// Name functions by their symbols, as they stand in the binary
    #[arg(long)]
    pub(crate) raw_names: bool,
    /// Threads to work with [default: one a processor]
    #[arg(short, long, value_name = "N")]
    pub(crate) jobs: Option<NonZeroU16>,
    /// Print nothing but errors on standard error
    #[arg(short, long)]
    pub(crate) quiet: bool,
}
