//! Lwt's promises in the heap. Their shapes are the same from Lwt 4.0 to 6.1.
//!
//! The heap may be in the middle of a collection, so whatever has another shape gives `None`.

use super::heap::Words;
use super::values::{CLOSURE_TAG, INFIX_TAG, field_count};

/// No closure of Lwt's has more fields, and no promise more proxies in a row.
const MAX_FIELDS: u64 = 32;
const MAX_PROXIES: usize = 64;
/// We look at so many nodes of one promise's tree of callbacks.
const MAX_NODES: usize = 64;

/// What a function is to Lwt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It calls the callbacks of a promise that has been resolved.
    Dispatcher,
    /// It is the callback of a combinator such as `bind`.
    Callback,
    /// It is any other part of the module `Lwt`.
    Core,
    /// It is a part of the event loop.
    Loop,
    /// It is not Lwt's, or is a library that only uses promises.
    Other,
}

impl Role {
    /// The role of the function with this name in the source.
    pub fn of(name: &str) -> Role {
        let own = name.rsplit('.').next().and_then(|last| last.split(':').next());
        match (name.split('.').next(), own) {
            (Some("Lwt"), Some("iter_callback_list")) => Role::Dispatcher,
            (Some("Lwt"), Some("callback")) => Role::Callback,
            (Some("Lwt"), _) => Role::Core,
            (Some("Lwt_main"), _) => Role::Loop,
            _ => Role::Other,
        }
    }

    /// Whether a function with this symbol can have another role than [`Role::Other`].
    pub fn is_possible(symbol: &str) -> bool {
        symbol.starts_with("camlLwt")
    }
}

/// A block of the heap.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    header: u64,
    /// A minor collection may have moved the header and the first field, and not yet the others.
    first: u64,
    value: u64,
}

impl Block {
    fn at(value: u64, memory: &impl Words) -> Option<Block> {
        let header = |value: u64| memory(value.checked_sub(8).filter(|it| it % 8 == 0)?);
        match header(value)? {
            0 => {
                let copy = memory(value)?;
                Some(Block { header: header(copy)?, first: copy, value })
            }
            header => Some(Block { header, first: value, value }),
        }
    }

    fn shape(self) -> (u8, u64) {
        (self.header as u8, field_count(self.header))
    }

    /// A field's value.
    pub fn field(self, index: u64, memory: &impl Words) -> Option<u64> {
        memory(if index == 0 { self.first } else { self.value.checked_add(8 * index)? })
    }

    /// The closure that a value is. One that the collector has yet to fill in does not count.
    pub fn closure(value: u64, memory: &impl Words) -> Option<Block> {
        let block = Block::at(value, memory)?;
        let is_filled = || block.field(1, memory).is_some_and(|info| info % 2 == 1);
        (matches!(block.shape(), (CLOSURE_TAG | INFIX_TAG, 2..)) && is_filled()).then_some(block)
    }

    /// The fields of a closure after its first two, which hold any further code and what it has captured.
    /// For one of several recursive functions we know only of the first.
    pub fn captured(self, memory: &impl Words) -> impl Iterator<Item = u64> {
        let end = match self.shape() {
            (CLOSURE_TAG, fields) => fields.min(MAX_FIELDS),
            _ => 3,
        };
        (2..end).filter_map(move |index| self.field(index, memory))
    }
}

/// A promise that is not resolved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending {
    callbacks: u64,
}

fn first_field(value: u64, shape: (u8, u64), memory: &impl Words) -> Option<u64> {
    Block::at(value, memory).filter(|block| block.shape() == shape)?.field(0, memory)
}

impl Pending {
    /// The pending promise that a value is, or is a proxy of.
    pub fn at(mut value: u64, memory: &impl Words) -> Option<Pending> {
        for _ in 0..MAX_PROXIES {
            let state = first_field(value, (0, 1), memory)?;
            if let Some(record) = first_field(state, (2, 1), memory) {
                return first_field(record, (0, 4), memory).map(|callbacks| Pending { callbacks });
            }
            value = first_field(state, (3, 1), memory)?;
        }
        None
    }

    /// The closures that wait for it, the oldest first.
    pub fn waiters(self, memory: &impl Words) -> Option<Vec<Block>> {
        let (mut waiters, mut lists) = (Vec::new(), vec![self.callbacks]);
        for _ in 0..MAX_NODES {
            let Some(list) = lists.pop() else { return Some(waiters) };
            if list % 2 == 1 {
                continue;
            }
            let node = Block::at(list, memory)?;
            let first = node.field(0, memory)?;
            match node.shape() {
                (0, 2) => lists.extend([first, node.field(1, memory)?]),
                (1, 1) => waiters.push(Block::closure(first, memory)?),
                // One that can be removed, as those of `pick` can, is a reference to an option.
                (2, 1) => match first_field(first, (0, 1), memory)? {
                    1 => {}
                    some => {
                        waiters.push(Block::closure(first_field(some, (0, 1), memory)?, memory)?)
                    }
                },
                _ => return None,
            }
        }
        // The tree was cut short, so a single waiter may not be the only one.
        Some(waiters).filter(|waiters| waiters.len() > 1)
    }
}
