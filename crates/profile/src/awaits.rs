//! Frames that mean "awaited by", which `record --awaits` puts in the place of Lwt's scheduler.

use binary::lwt::Role;

use crate::{Function, Language, Marker, Profile};

/// It ends the name of a continuation that waits. Every output and the saved profile thus keep the mark.
pub const AWAITS_SUFFIX: &str = " [awaits]";

/// How much of the shown measure's weight is in Lwt's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnderLwt {
    /// That of the callbacks whose waiters were followed.
    pub followed: u64,
    /// That of the other callbacks.
    pub physical: u64,
    /// All that is under the event loop or a callback.
    pub all: u64,
}

impl Function {
    /// Whether it is a continuation that waits, or a marker in a chain of those.
    pub fn is_awaiting(&self) -> bool {
        self.language == Language::Ocaml && self.name.ends_with(AWAITS_SUFFIX)
            || [Marker::Awaits, Marker::SeveralWaiters, Marker::MoreWaiters]
                .into_iter()
                .any(|it| self.is(it))
    }
}

impl Profile {
    /// The weight in Lwt's work, unless no function is Lwt's.
    pub fn under_lwt(&self) -> Option<UnderLwt> {
        let functions = || self.function_ids().map(|id| self.function(id));
        let roles: Vec<Role> = functions().map(|function| Role::of(&function.name)).collect();
        roles.iter().find(|&&role| role != Role::Other)?;
        let weight = |is_flagged: Vec<bool>| self.weights_of_nearest(&is_flagged).into_iter().sum();
        Some(UnderLwt {
            followed: weight(functions().map(|function| function.is(Marker::Awaits)).collect()),
            physical: weight(roles.iter().map(|&role| role == Role::Dispatcher).collect()),
            all: weight(
                roles.iter().map(|role| matches!(role, Role::Dispatcher | Role::Loop)).collect(),
            ),
        })
    }
}
