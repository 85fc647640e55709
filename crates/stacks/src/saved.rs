//! From a pprof file to a profile.

use binary::SymbolName;
use input::Pprof;
use profile::{Function, Language};

use crate::{Error, Loaded, Options};

pub(crate) fn from_pprof(file: &Pprof, options: &Options) -> Result<Loaded, Error> {
    let (events, default) = file.events()?;
    let event = match &options.event {
        None => default,
        Some(wanted) => {
            events.iter().position(|event| event.answers_to(wanted)).ok_or_else(|| {
                Error::Event {
                    wanted: wanted.clone(),
                    present: events.iter().map(|event| format!("{:?}", event.name)).collect(),
                }
            })?
        }
    };
    let is_ours = file.is_ours();
    let rename = |function: Function| match SymbolName::parse(&function.name).filter(|_| !is_ours) {
        Some(symbol) => {
            let name = if options.raw_names { function.name } else { symbol.name() };
            Function { name, language: Language::Ocaml, library: String::new(), ..function }
        }
        None => function,
    };
    Loaded::finished(file.profile(event, rename)?, Vec::new(), options)
}
