//! The sources that `annotate` shows, and what it says of those that it cannot vouch for.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use profile::{Function, Profile};
use project::{Project, Source};

/// A warning names at most this many files.
const NAMED: usize = 4;

pub(crate) struct Sources<'a> {
    profile: &'a Profile,
    project: Project,
    given: &'a [PathBuf],
    missing: BTreeSet<String>,
    differing: BTreeSet<String>,
    newer: BTreeSet<String>,
    unchecked: BTreeSet<String>,
}

impl<'a> Sources<'a> {
    pub(crate) fn new(loaded: &'a stacks::Loaded, given: &'a [PathBuf]) -> Sources<'a> {
        let (profile, [missing, differing, newer, unchecked]) =
            (&loaded.profile, Default::default());
        let project = Project::new(profile, &loaded.binaries);
        Sources { profile, project, given, missing, differing, newer, unchecked }
    }

    /// The function's file, or else a remark for its heading.
    pub(crate) fn read(&mut self, function: &Function) -> Result<String, &'static str> {
        let name = |path: &Path| path.display().to_string();
        if function.file.is_empty() {
            return Err("");
        }
        match self.project.source(self.profile, function, self.given) {
            Source::Checked(text) => Ok(text),
            Source::Unchecked(path, text) => {
                self.unchecked.insert(name(&path));
                Ok(text)
            }
            Source::Differs(path) => {
                self.differing.insert(name(&path));
                Err("(its source differs from what was compiled)")
            }
            Source::Newer(path) => {
                self.newer.insert(name(&path));
                Err("(its source is newer than its build)")
            }
            Source::Missing if function.is_own() => {
                self.missing.insert(function.file.clone());
                Err("")
            }
            Source::Missing => {
                self.missing.insert(format!("{} of {}", function.file, function.library_name()));
                Err("")
            }
        }
    }

    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        let kinds = [
            (&self.missing, "cannot find ", "; name the directory that has it with --source-dir"),
            (
                &self.differing,
                "",
                " differs from what was compiled, so its text is not shown; build and record again, or \
                 name a checkout of that version with --source-dir",
            ),
            (
                &self.newer,
                "",
                " is newer than its build, so its text is not shown; build and record again, or if only \
                 its date has changed, name its directory with --source-dir",
            ),
            (
                &self.unchecked,
                "cannot check ",
                " against what was compiled; if it has changed, the costs are on the wrong lines",
            ),
        ];
        kinds.into_iter().filter(|(files, ..)| !files.is_empty()).map(|(files, before, after)| {
            let named: Vec<&str> = files.iter().take(NAMED).map(String::as_str).collect();
            let more = if files.len() > NAMED { " and others" } else { "" };
            format!("{before}{}{more}{after}", named.join(", "))
        })
    }
}
