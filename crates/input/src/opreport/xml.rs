//! A report as XML. The counts come first, and refer to tables of symbols and instructions at the end.

use std::io::{BufReader, Read};

use quick_xml::events::{BytesStart, Event};
use rustc_hash::FxHashMap;

use super::builder::{Builder, Class, summary_error};
use crate::Error;
use crate::limits::MAX_WEIGHT;
use events::{CallArc, NamedSamples, Symbol};

/// Real reports nest 9 deep.
const MAX_NESTING: usize = 64;
/// The most bytes that a tag or a text may have.
const MAX_ITEM: u64 = 16 << 20;

/// An open element, with the values that the elements inside it inherit.
#[derive(Clone, Default)]
struct Context {
    element: Element,
    application: u32,
    image: u32,
    pid: Option<u32>,
    tid: Option<u32>,
    /// The function whose samples, callers or instructions these are.
    function: Option<u32>,
    /// The event that a `count` element counts.
    event: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Element {
    #[default]
    Other,
    Function {
        details: Option<(u32, u32)>,
    },
    Callers,
    Callees,
    Caller(u32),
    Detail {
        id: u32,
        address: u64,
    },
    Count,
}

struct Counted {
    function: u32,
    class: Class,
    count: u64,
    details: Option<(u32, u32)>,
}

#[derive(Default)]
struct Reader {
    builder: Builder,
    /// The names of binaries, which contexts refer to.
    names: Vec<String>,
    events_of_classes: FxHashMap<String, u32>,
    /// Each function's binary, as an index into `names`, by the function's id in the report.
    images: FxHashMap<u32, u32>,
    /// The report's table of symbols, by the same ids.
    symbols: FxHashMap<u32, Symbol>,
    counted: Vec<Counted>,
    arcs: Vec<CallArc>,
    /// For each function, the id, address, event and count of each of its instructions.
    details: FxHashMap<u32, Vec<(u32, u64, u32, u64)>>,
}

fn attribute(tag: &BytesStart<'_>, name: &str) -> Option<String> {
    let value = tag.try_get_attribute(name).ok()??.value;
    let raw = String::from_utf8_lossy(&value);
    Some(
        quick_xml::escape::unescape(&raw)
            .map_or_else(|_| raw.to_string(), |text| text.into_owned()),
    )
}

fn number(tag: &BytesStart<'_>, name: &str) -> Option<u32> {
    attribute(tag, name)?.trim().parse().ok()
}

fn address(tag: &BytesStart<'_>, name: &str) -> Option<u64> {
    u64::from_str_radix(attribute(tag, name)?.trim(), 16).ok()
}

/// Reads a report in XML.
pub(crate) fn read(source: impl Read) -> Result<NamedSamples, Error> {
    let mut xml = quick_xml::Reader::from_reader(BufReader::new(source).take(MAX_ITEM));
    xml.config_mut().expand_empty_elements = true;
    let mut reader = Reader { names: vec![String::new()], ..Reader::default() };
    let (mut buffer, mut open) = (Vec::new(), Vec::<Context>::new());
    loop {
        let offset = xml.buffer_position();
        let damaged = |what| Error::Damaged { offset, what };
        buffer.clear();
        xml.get_mut().set_limit(MAX_ITEM);
        let event = xml.read_event_into(&mut buffer);
        match event {
            _ if xml.get_ref().limit() == 0 => {
                return Err(damaged("a tag or text is longer than the limit of 16 MiB"));
            }
            Ok(Event::Start(_)) if open.len() == MAX_NESTING => {
                return Err(damaged("elements nest deeper than the limit of 64"));
            }
            Ok(Event::Start(tag)) if open.is_empty() && tag.name().as_ref() != b"profile" => {
                return Err(Error::Foreign { what: "it is XML, but not opreport's".into() });
            }
            Ok(Event::Start(tag)) => {
                let context = reader.enter(&tag, open.last().cloned().unwrap_or_default());
                open.push(context.ok_or(damaged("an element lacks its id"))?);
            }
            Ok(Event::End(_)) if open.len() == 1 => return reader.finish(),
            Ok(Event::End(_)) => drop(open.pop()),
            Ok(Event::Text(text)) => {
                if let [.., parent, count] = &open[..]
                    && count.element == Element::Count
                {
                    let value = crate::tokens::decimal(text.trim_ascii())
                        .filter(|&value| value <= MAX_WEIGHT);
                    reader.count(
                        parent,
                        count.event,
                        value
                            .ok_or(damaged("a count is no number, or is past the limit of 2^46"))?,
                    );
                }
            }
            Ok(Event::Eof) => return Err(damaged("the XML ends before its tables of symbols")),
            Ok(_) => {}
            Err(quick_xml::Error::Io(error)) => return Err(std::io::Error::other(error).into()),
            Err(_) => return Err(damaged("the XML is not well-formed")),
        }
    }
}

impl Reader {
    fn name(&mut self, tag: &BytesStart<'_>) -> u32 {
        self.names.push(attribute(tag, "name").unwrap_or_default());
        self.names.len() as u32 - 1
    }

    fn enter(&mut self, tag: &BytesStart<'_>, outer: Context) -> Option<Context> {
        let mut context = Context { element: Element::Other, ..outer };
        match tag.name().as_ref() {
            b"eventsetup" => {
                self.builder.events.push(attribute(tag, "eventname").unwrap_or_default())
            }
            b"timersetup" => self.builder.events.push("TIMER".into()),
            b"class" => drop(
                self.events_of_classes
                    .insert(attribute(tag, "name")?, number(tag, "event").unwrap_or(0)),
            ),
            b"binary" | b"process" => {
                context.application = self.name(tag);
                (context.image, context.pid) = (context.application, number(tag, "pid"));
            }
            b"thread" => context.tid = number(tag, "tid"),
            b"module" => {
                context.image = self.name(tag);
                context.element = Some(outer.element)
                    .filter(|e| matches!(e, Element::Callers | Element::Callees))
                    .unwrap_or_default();
            }
            // A caller that is outside any `module` element belongs to the application's binary.
            b"callers" => {
                (context.element, context.image) = (Element::Callers, context.application)
            }
            b"callees" => context.element = Element::Callees,
            b"symbol" => {
                let id = number(tag, "idref")?;
                match outer.element {
                    Element::Callees => {}
                    Element::Callers => {
                        self.images.entry(id).or_insert(context.image);
                        context.element = Element::Caller(id);
                    }
                    _ => {
                        self.images.insert(id, context.image);
                        let details = number(tag, "detaillo").zip(number(tag, "detailhi"));
                        (context.element, context.function) =
                            (Element::Function { details }, Some(id));
                    }
                }
            }
            b"symboldata" => {
                let line = number(tag, "line").unwrap_or(0);
                let file = attribute(tag, "file").filter(|_| line > 0).unwrap_or_default();
                let (name, address) = (attribute(tag, "name")?, address(tag, "startingaddr"));
                self.symbols.insert(
                    number(tag, "id")?,
                    Symbol { image: String::new(), name, address, file, line, is_kernel: false },
                );
            }
            b"symboldetails" => context.function = Some(number(tag, "id")?),
            b"detaildata" => {
                context.element =
                    Element::Detail { id: number(tag, "id")?, address: address(tag, "vmaoffset")? }
            }
            b"count" => {
                let event = attribute(tag, "class")
                    .and_then(|class| self.events_of_classes.get(&class).copied());
                let is_declared =
                    |&event: &u32| event == 0 || (event as usize) < self.builder.events.len();
                (context.element, context.event) =
                    (Element::Count, Some(event.unwrap_or(0)).filter(is_declared)?);
            }
            _ => {}
        }
        Some(context)
    }

    fn count(&mut self, of: &Context, event: u32, count: u64) {
        let Some(function) = of.function else { return };
        let mut class = || Class {
            event,
            thread: self.builder.thread(&self.names[of.application as usize], of.pid, of.tid),
        };
        match of.element {
            Element::Function { details } => {
                self.counted.push(Counted { function, class: class(), count, details })
            }
            Element::Caller(caller) => self.arcs.push(class().arc(caller, function, count)),
            Element::Detail { id, address } => {
                self.details.entry(function).or_default().push((id, address, event, count))
            }
            _ => {}
        }
    }

    fn finish(mut self) -> Result<NamedSamples, Error> {
        if self.counted.is_empty() {
            return Err(summary_error());
        }
        let index_of = |builder: &mut Builder, id: u32| {
            let symbol = self.symbols.get(&id).ok_or_else(|| {
                Error::Unusable(format!(
                    "symbol {id} is not in its table of symbols; run `opreport --xml` again"
                ))
            })?;
            let image = self.names[self.images.get(&id).map_or(0, |&name| name as usize)].clone();
            Ok::<u32, Error>(builder.symbol(Symbol { image, ..symbol.clone() }))
        };
        for Counted { function, class, count, details } in self.counted {
            let symbol = index_of(&mut self.builder, function)?;
            let is_ours = |&&(id, _, event, _): &&(u32, u64, u32, u64)| {
                event == class.event
                    && details.is_some_and(|(low, high)| (low..=high).contains(&id))
            };
            let instructions = self.details.get(&function).into_iter().flatten().filter(is_ours);
            self.builder.add_samples(
                symbol,
                class,
                count,
                instructions.map(|&(_, address, _, count)| (address, count)),
            );
        }
        for arc in self.arcs {
            let (caller, callee) = (
                index_of(&mut self.builder, arc.caller)?,
                index_of(&mut self.builder, arc.callee)?,
            );
            self.builder.arcs.push(CallArc { caller, callee, ..arc });
        }
        Ok(self.builder.finish())
    }
}
