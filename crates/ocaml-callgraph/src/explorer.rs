//! Putting the explorer together, with the sources that it shows.

use std::path::PathBuf;

use anyhow::Result;
use binary::LinkedBinary;
use clap::Args;
use output::explorer::{Page, SourceText};
use profile::{Function, Profile};
use project::{Project, Source};

use crate::destination::Destination;
use crate::messages::Messages;

#[derive(Debug, Args)]
#[command(next_help_heading = "The explorer (-o FILE.html)")]
pub(crate) struct Embedding {
    /// Leave the source files out of the page
    #[arg(long)]
    no_source: bool,
    /// A directory to look for sources in; may be repeated
    #[arg(long, value_name = "DIR", conflicts_with = "no_source", value_parser = parse_directory)]
    source_dir: Vec<PathBuf>,
}

fn parse_directory(text: &str) -> Result<PathBuf, &'static str> {
    Some(PathBuf::from(text))
        .filter(|it| it.is_dir())
        .ok_or("give the directory that is the root of the sources")
}

impl Embedding {
    /// Adds a profile of these binaries to the page.
    pub(crate) fn add(
        &self,
        page: &mut Page,
        name: &str,
        profile: &Profile,
        binaries: &[LinkedBinary],
    ) -> Result<()> {
        let project = (!self.no_source).then(|| Project::new(profile, binaries));
        let mut read = |function: &Function| {
            let project = project.as_ref().ok_or("--no-source was given")?;
            match project.source(profile, function, &self.source_dir) {
                Source::Checked(text) => Ok(SourceText { text, is_checked: true }),
                Source::Unchecked(_, text) => Ok(SourceText { text, is_checked: false }),
                Source::Differs(_) => Err("its file differs from what was compiled"),
                Source::Newer(_) => Err("its file is newer than its build"),
                Source::Missing => Err("its file was not found; --source-dir says where to look"),
            }
        };
        Ok(page.add(name, profile, &mut read)?)
    }

    /// Writes a page of one profile.
    pub(crate) fn write(
        &self,
        mut page: Page,
        profile: &Profile,
        binaries: &[LinkedBinary],
        destination: Destination,
        messages: &Messages,
    ) -> Result<()> {
        self.add(&mut page, "", profile, binaries)?;
        write(&page, destination, messages)
    }
}

/// Writes the page, and says what it holds and lacks.
pub(crate) fn write(page: &Page, destination: Destination, messages: &Messages) -> Result<()> {
    destination.write(|out| page.write(out))?;
    page.thinned().for_each(|note| messages.warn(note));
    if let files @ 1.. = page.source_count() {
        let files =
            if files == 1 { "1 source file".into() } else { format!("{files} source files") };
        messages.note(&format!(
            "the page holds the whole text of {files}; --no-source leaves sources out"
        ));
    }
    Ok(())
}
