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
    /// Finishes the next profile, and keeps its warnings.
    pub(super) fn finish(
        &mut self,
        mut loaded: Loaded,
        own: &OwnCode,
        checks_sources: bool,
    ) -> Profile {
        self.warnings.extend(load::warnings(&loaded).map(String::from));
        self.warnings.truncate(MAX_WARNINGS);
        if !loaded.profile.samples().is_empty() {
            self.project.add_libraries(&mut loaded, checks_sources);
            // A pattern may well match nothing in one profile.
            let _ = own.apply(&mut loaded.profile, false, &Messages::new(true));
        }
        loaded.profile
    }

    /// Gives the warnings that have not been given yet.
    pub(super) fn warn(&mut self, messages: &Messages) {
        self.warnings.iter().skip(self.given).for_each(|warning| messages.warn(warning));
        self.given = self.warnings.len();
    }
}
