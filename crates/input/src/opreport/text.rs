//! A report as text: a preamble, a header, and rows. Under `-d` each function's row is followed
//! by its instructions'. Under `-c` it stands between its callers' and its callees', in a block.

use std::io::Read;

use super::builder::{Builder, Class, summary_error};
use super::columns::{Columns, Row};
use crate::Error;
use crate::limits::is_too_heavy;
use crate::lines::{MAX_LINE, Unreadable, for_each_line};
use events::NamedSamples;

/// Only this many words of a row are checked for a count that is too large.
const MAX_NUMBERS: usize = 1024;
/// How opreport's messages start, which `2>&1` mixes into the report.
const MESSAGES: [&str; 6] =
    ["Using ", "warning:", "WARNING", "Overflow stats", "Run 'opreport", "Samples on CPU "];
/// How many rows decide the columns of a report without a header.
const ROWS_TO_GUESS_BY: usize = 200;

/// Whether these first lines are a text report's.
pub(crate) fn recognise(lines: &[&[u8]]) -> bool {
    let lines: Vec<_> = lines.iter().map(|line| String::from_utf8_lossy(line)).collect();
    let is_preamble = |line: &str| {
        line.starts_with("CPU: ") || line.starts_with("Counted ") || line.ends_with("%|")
    };
    let is_row = |line: &str| {
        Columns::from_row(line).is_some() || line.starts_with("-----") || line.starts_with("  0")
    };
    let rows = lines.iter().filter(|line| is_row(line)).count();
    lines
        .iter()
        .take(20)
        .any(|line| is_preamble(line.trim()) || Columns::from_header(line).is_some())
        || rows * 3 >= lines.len() * 2 && lines.iter().any(|line| Columns::from_row(line).is_some())
}

/// A function whose row has been read.
struct Function {
    symbol: u32,
    classes: Vec<Class>,
    counts: Vec<u64>,
    details: Vec<(u64, Vec<u64>)>,
}

#[derive(Default)]
struct Reader {
    builder: Builder,
    thread_ids: Vec<u32>,
    columns: Option<Columns>,
    /// The lines that came before we knew the columns.
    waiting: Vec<(u64, String)>,
    /// Under `-c`, the rows of the present block, each with its indentation.
    block: Option<Vec<(u64, usize, String)>>,
    function: Option<Function>,
    unreadable: Unreadable,
}

/// Reads a report in text form.
pub(crate) fn read(source: impl Read + Send) -> Result<NamedSamples, Error> {
    let mut reader = Reader::default();
    for_each_line(source, MAX_LINE, |line| {
        // A report copied from a web page keeps its columns with no-break spaces.
        reader.accept(line.number, &String::from_utf8_lossy(line.text).replace('\u{a0}', " "))
    })?;
    reader.guess_columns();
    reader.end_block();
    reader.end_function();
    if reader.builder.report.samples.is_empty() {
        return Err(match reader.unreadable.into_error() {
            Error::Empty => Error::Unusable(
                "it is an opreport without samples; check that operf recorded some".into(),
            ),
            error => error,
        });
    }
    reader.builder.report.warnings.extend(reader.unreadable.warning());
    Ok(reader.builder.finish())
}

impl Reader {
    fn accept(&mut self, number: u64, line: &str) -> Result<(), Error> {
        let text = line.trim();
        let events = &mut self.builder.events;
        if let Some(columns) = Columns::from_header(text) {
            if text.contains("diff %") {
                let why = "it is a differential report; run `opreport -d` on each session, and read them one at a time";
                return Err(Error::Unusable(why.into()));
            }
            self.waiting
                .drain(..)
                .for_each(|(number, line)| self.unreadable.note(number, line.as_bytes()));
            self.end_block();
            self.end_function();
            self.columns = Some(columns);
        } else if text.ends_with("%|") || text.ends_with("...|") {
            return Err(summary_error());
        } else if let Some(event) =
            text.strip_prefix("Counted ").and_then(|rest| rest.split_whitespace().next())
        {
            let is_new = !events.iter().any(|known| known == event);
            if is_new && self.columns.is_some() {
                let why = format!(
                    "at line {number} a report of another event begins; give each in a file of its own"
                );
                return Err(Error::Unusable(why));
            }
            events.extend(is_new.then(|| event.to_owned()));
        } else if text.starts_with("Profiling through timer") {
            events.extend(events.is_empty().then(|| "TIMER".into()));
        } else if let Some(id) = text.strip_prefix("Processes with a thread ID of ") {
            self.thread_ids.extend(id.parse::<u32>());
        } else if !(text.is_empty()
            || text.starts_with("CPU: ")
            || text.starts_with("Processes with ")
            || MESSAGES.iter().any(|start| text.starts_with(start)))
        {
            // A count stands before its percentage. An address of digits alone stands before a count.
            let words: Vec<&str> = text.split_whitespace().take(MAX_NUMBERS).collect();
            if words
                .windows(2)
                .any(|pair| is_too_heavy(pair[0].as_bytes()) && pair[1].contains('.'))
            {
                return Err(Error::too_heavy(number));
            }
            self.waiting.push((number, line.trim_end().into()));
            if self.columns.is_some() || self.waiting.len() > ROWS_TO_GUESS_BY {
                self.guess_columns();
            }
        }
        Ok(())
    }

    /// Reads the waiting lines, by the header's columns or else by what they suggest.
    fn guess_columns(&mut self) {
        if self.columns.is_none() {
            let rows = self
                .waiting
                .iter()
                .filter(|(_, line)| !line.starts_with(' ') && !line.ends_with("[self]"));
            self.columns = rows
                .filter_map(|(_, line)| Columns::from_row(line))
                .min_by_key(|columns| columns.name_columns());
        }
        for (number, line) in std::mem::take(&mut self.waiting) {
            if self.read_row(number, &line).is_none() {
                self.unreadable.note(number, line.as_bytes());
            }
        }
    }

    fn read_row(&mut self, number: u64, line: &str) -> Option<()> {
        let columns = self.columns?;
        if line.trim_start().starts_with("-----") {
            self.end_block();
            self.block = Some(Vec::new());
        } else if let Some(block) = &mut self.block {
            block.push((number, line.len() - line.trim_start().len(), line.into()));
        } else if let Some(detail) = columns.detail(line) {
            self.function.as_mut()?.details.push(detail);
        } else {
            self.end_function();
            self.function = Some(self.function(columns.row(line)?));
        }
        Some(())
    }

    fn function(&mut self, row: Row<'_>) -> Function {
        let events = &mut self.builder.events;
        // Without a preamble the columns may be different events, so they are kept apart.
        if events.is_empty() && row.counts.len() > 1 && self.thread_ids.is_empty() {
            events.extend((1..=row.counts.len()).map(|column| format!("column-{column}")));
        }
        let by_event = events.len() == row.counts.len();
        let class = |column: usize| {
            let thread =
                self.builder.thread(row.application, None, self.thread_ids.get(column).copied());
            Class { event: if by_event { column as u32 } else { 0 }, thread }
        };
        let classes = (0..row.counts.len()).map(class).collect();
        Function {
            symbol: self.builder.symbol(row.symbol),
            classes,
            counts: row.counts,
            details: Vec::new(),
        }
    }

    fn end_function(&mut self) {
        let Some(function) = self.function.take() else { return };
        for (column, (&class, &count)) in function.classes.iter().zip(&function.counts).enumerate()
        {
            let details =
                function.details.iter().map(|(address, counts)| (*address, counts[column]));
            self.builder.add_samples(function.symbol, class, count, details);
        }
    }

    /// A call is listed in its callee's block and in its caller's. We take it from the callee's.
    fn end_block(&mut self) {
        let Some((block, columns)) = self.block.take().zip(self.columns) else { return };
        let mut rows = Vec::new();
        for (number, indentation, line) in &block {
            match columns.row(line) {
                Some(row) => rows.push((*number, *indentation, row)),
                None => self.unreadable.note(*number, line.as_bytes()),
            }
        }
        // The function's own row is the least indented. If a paste lost that, `[self]` names it.
        let own = rows.iter().find_map(|(.., row)| {
            Some((row.symbol.name.strip_suffix(" [self]")?.to_owned(), row.counts.clone()))
        });
        let rank = |(_, indentation, row): &(u64, usize, Row<'_>)| {
            (
                *indentation,
                own.as_ref().is_some_and(|(name, counts)| {
                    *name != row.symbol.name || *counts != row.counts
                }),
            )
        };
        let Some(at) = (0..rows.len()).min_by_key(|&at| rank(&rows[at])) else { return };
        let mut functions: Vec<Function> =
            rows.into_iter().take(at + 1).map(|(.., row)| self.function(row)).collect();
        let Some(callee) = functions.pop() else { return };
        for caller in functions {
            let arcs = callee.classes.iter().zip(caller.counts).filter(|&(_, count)| count > 0);
            let arc =
                |(&class, count): (&Class, u64)| class.arc(caller.symbol, callee.symbol, count);
            self.builder.arcs.extend(arcs.map(arc));
        }
        self.function = Some(callee);
        self.end_function();
    }
}
