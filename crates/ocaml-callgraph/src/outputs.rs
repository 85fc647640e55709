//! The files that `record` and `heap` write, each in the form that its name asks for.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use output::explorer::Page;
use profile::Profile;
use stacks::Loaded;

use crate::arguments::SAVED_PROFILE;
use crate::destination::{Destination, is_html, is_svg, warn_of_ending};
use crate::explorer::Embedding;
use crate::filters::OwnCode;
use crate::load;
use crate::messages::Messages;

pub(crate) struct Outputs<'a>(Vec<(&'a Path, Destination)>);

impl<'a> Outputs<'a> {
    /// Checks the files before any work is done. `is_stdout_taken` says that something else is written there.
    pub(crate) fn prepare(
        paths: &'a [PathBuf],
        inputs: &[PathBuf],
        is_stdout_taken: bool,
    ) -> Result<Outputs<'a>> {
        let mut outputs = Vec::new();
        for path in paths {
            let destination = Destination::prepare(Some(path), inputs)?;
            if matches!(destination, Destination::Stdout)
                && (is_stdout_taken || io::stdout().is_terminal())
            {
                bail!(
                    "standard output cannot take the profile here; name a file with -o, such as {SAVED_PROFILE}"
                );
            }
            outputs.push((path.as_path(), destination));
        }
        Ok(Outputs(outputs))
    }

    /// Finds out whose each function is, and with `--only-own`, gives the profile to show. A saved one
    /// keeps all code.
    pub(crate) fn narrow(
        loaded: &mut Loaded,
        own: &OwnCode,
        messages: &Messages,
    ) -> Option<Profile> {
        load::add_libraries(loaded, true);
        let apply = |profile: &mut Profile, narrows| {
            own.apply(profile, narrows, messages)
                .unwrap_or_else(|error| messages.warn(&error.to_string()))
        };
        apply(&mut loaded.profile, false);
        let mut narrowed = own.only_own.then(|| loaded.profile.clone());
        narrowed.iter_mut().for_each(|profile| apply(profile, true));
        narrowed
    }

    /// Writes every file, even if one fails. Gives what to say of those that were written.
    pub(crate) fn write(
        self,
        Loaded { profile, binaries, .. }: &Loaded,
        shown: &Profile,
        title: Option<&str>,
        embedding: &Embedding,
        messages: &Messages,
    ) -> (Vec<String>, Result<()>) {
        let (mut notes, mut result) = (Vec::new(), Ok(()));
        for (path, destination) in self.0 {
            let name = path.display();
            let (written, note) = if is_svg(path) {
                let written =
                    destination.write(|out| output::flamegraph::write(shown, false, title, out));
                (written, format!("the flamegraph is in {name}"))
            } else if is_html(path) {
                let written = embedding.write(
                    Page::new(title, false),
                    shown,
                    binaries,
                    destination,
                    messages,
                );
                (written, format!("the explorer is in {name}; open it in a browser"))
            } else {
                warn_of_ending(Some(path), "pprof", messages);
                let written = destination.write(|out| saved::write(profile, out));
                (
                    written,
                    format!(
                        "saved {name}; draw it with `ocaml-callgraph {name} -o flame.svg`, or explore it with `-o profile.html`"
                    ),
                )
            };
            notes.extend(written.is_ok().then_some(note));
            result = result.and(written);
        }
        (notes, result)
    }
}
