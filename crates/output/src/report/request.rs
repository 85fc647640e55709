//! What a report is asked to show.

use profile::FunctionId;

/// What a row stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Grouping {
    /// A function.
    #[default]
    Function,
    /// An OCaml module, or a shared object.
    Module,
    /// An OCaml library, a shared object, the runtime or the kernel.
    Library,
    /// A line of a function.
    Line,
    /// A kind of work.
    Category,
    /// A process.
    Process,
    /// A thread.
    Thread,
    /// A domain, with all its threads.
    Domain,
    /// In a snapshot of a heap, a kind of block and a class of sizes.
    Block,
}

/// The column that orders the rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// The exclusive cost.
    #[default]
    Exclusive,
    /// The inclusive cost.
    Inclusive,
    /// The collector's time that it caused.
    Gc,
    /// The other time outside OCaml code that it caused.
    Runtime,
    /// The bytes that it allocated and that were promoted.
    Promoted,
    /// The name.
    Name,
}

/// Which rows a report has.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// What the rows stand for.
    pub by: Grouping,
    /// The order of the rows.
    pub order: Order,
    /// The most rows.
    pub limit: Option<usize>,
    /// If given, only these functions have rows, and their ids must be sorted.
    /// A report by function adds their callers and callees.
    pub functions: Option<Vec<FunctionId>>,
}

impl Grouping {
    pub(super) fn name(self) -> &'static str {
        match self {
            Grouping::Function => "function",
            Grouping::Module => "module",
            Grouping::Library => "library",
            Grouping::Line => "line",
            Grouping::Category => "category",
            Grouping::Process => "process",
            Grouping::Thread => "thread",
            Grouping::Domain => "domain",
            Grouping::Block => "block",
        }
    }

    /// Whether a row is a part of stacks, and not a set of samples.
    pub(super) fn has_callees(self) -> bool {
        matches!(self, Grouping::Function | Grouping::Module | Grouping::Library | Grouping::Line)
    }
}
