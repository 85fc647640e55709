//! What the profiles that are taken one after another from a running recording have in common.

use indexmap::IndexSet;
use profile::Profile;
use stacks::Loaded;

use crate::filters::OwnCode;
use crate::load::{self, KnownProject};
use crate::messages::Messages;

/// Each distinct warning is given once, and only so many are remembered.
const MAX_WARNINGS: usize = 100;

#[derive(Default)]
pub(super) struct Series {
    project: KnownProject,
    warnings: IndexSet<String>,
    given: usize,
}

impl Series {
    /// Finishes the next profile, if it has samples, and keeps its warnings either way.
    pub(super) fn finish(
        &mut self,
        taken: Result<Loaded, record::Error>,
        own: &OwnCode,
        checks_sources: bool,
    ) -> Option<Profile> {
        let warnings = match &taken {
            Ok(loaded) => load::warnings(loaded).map(String::from).collect(),
            Err(record::Error::NotMeasured(warnings)) => warnings.clone(),
            Err(_) => Vec::new(),
        };
        self.warnings.extend(warnings);
        self.warnings.truncate(MAX_WARNINGS);
        let mut loaded = taken.ok()?;
        self.project.add_libraries(&mut loaded, checks_sources);
        // A pattern may well match nothing in one profile.
        let _ = own.apply(&mut loaded.profile, false, &Messages::new(true));
        Some(loaded.profile)
    }

    /// Gives the warnings that have not been given yet.
    pub(super) fn warn(&mut self, messages: &Messages) {
        self.warnings.iter().skip(self.given).for_each(|warning| messages.warn(warning));
        self.given = self.warnings.len();
    }
}
