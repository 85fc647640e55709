//! Putting the promises that wait for Lwt's running callback in the place of the scheduler's frames.

use binary::lwt::{Block, Pending, Role};
use binary::runtime_names::is_curry;
use profile::Marker;
use rustc_hash::FxHashMap;

use crate::replay::address_space::AddressSpace;
use crate::replay::modules::Binaries;
use crate::unwind::Memory;
use crate::unwind::trace::{Frame, Site};

/// A longer chain is cut, since the thread waits while we follow it.
const MAX_LINKS: usize = 128;
/// `finalize` and `pick` wrap what we look for in this many closures of Lwt's own.
const MAX_WRAPPERS: usize = 2;
const MAX_PARTIAL_APPLICATIONS: usize = 8;

#[derive(Default)]
pub(crate) struct Awaits {
    roles: FxHashMap<Site, Role>,
}

/// What one callback holds.
#[derive(Default)]
struct Link {
    /// The promise that it resolves.
    result: Option<Pending>,
    /// The code outside Lwt that it goes on with.
    continuation: Option<Site>,
}

struct Walk<'a, M> {
    roles: &'a mut FxHashMap<Site, Role>,
    space: &'a AddressSpace,
    memory: M,
}

impl Awaits {
    /// Leaves the frames as they are if they are not of a callback, or if anything does not fit.
    pub(crate) fn apply(
        &mut self,
        frames: &mut Vec<Frame>,
        space: &AddressSpace,
        memory: impl Memory,
    ) -> Option<()> {
        let mut walk = Walk { roles: &mut self.roles, space, memory };
        // The callbacks further out have only woken this one.
        let dispatcher =
            frames.iter().position(|frame| walk.role(frame.site) == Role::Dispatcher)?;
        let callback =
            frames[..dispatcher].last().filter(|it| walk.role(it.site) == Role::Callback)?;
        let result = walk.result_of(*callback)?;
        let chain = walk.chain(result)?;
        let outermost = frames.iter().rposition(|frame| walk.role(frame.site) != Role::Other)?;
        let end = outermost + usize::from(walk.role(frames[outermost].site) != Role::Loop);
        let sites = chain.into_iter().chain([Site::Marker(Marker::Awaits)]);
        frames.splice(dispatcher..end, sites.map(Frame::from));
        Some(())
    }
}

/// The one item, which may come several times.
fn only<T: PartialEq>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|first| items.all(|other| other == *first))
}

impl<M: Memory> Walk<'_, M> {
    fn role(&mut self, site: Site) -> Role {
        *self.roles.entry(site).or_insert_with(|| match self.space.function_at(site) {
            // To name a function reads its whole unit, so we do that only where it can matter.
            Some((_, image, function))
                if image.symbol(function).is_none_or(|it| Role::is_possible(&it)) =>
            {
                Role::of(&image.source(function).name)
            }
            _ => Role::Other,
        })
    }

    /// The site of an address at which an OCaml function starts.
    fn function_start(&self, address: u64) -> Option<Site> {
        let site = self.space.site(address, false);
        let (_, image, function) = self.space.function_at(site)?;
        (function.start == site.address() && image.is_ocaml(function)).then_some(site)
    }

    /// The closure's own function, or for a partial application, the one that is applied.
    fn code_of(&self, mut closure: Block) -> Option<Site> {
        for _ in 0..MAX_PARTIAL_APPLICATIONS {
            let start = |address: Option<u64>| self.function_start(address?);
            // With several arguments, the first field is a helper's code, and the third the function's.
            let site = start(closure.captured(&self.memory).next())
                .or_else(|| start(closure.field(0, &self.memory)))?;
            let (_, image, function) = self.space.function_at(site)?;
            if !image.symbol(function).is_some_and(|symbol| is_curry(&symbol)) {
                return Some(site);
            }
            closure = Block::closure(closure.captured(&self.memory).last()?, &self.memory)?;
        }
        None
    }

    /// The promise that the running callback will resolve.
    fn result_of(&mut self, callback: Frame) -> Option<Pending> {
        let Site::Return(module, address) = callback.site else { return None };
        let (_, image, function) = self.space.function_at(callback.site)?;
        let descriptor = image.descriptor(address)?;
        let sp = callback.address.checked_sub(descriptor.frame_size())?;
        let on_stack = image.live_slots(descriptor).filter(|slot| slot % 2 == 0);
        let values: Vec<u64> =
            on_stack.filter_map(|slot| (self.memory)(sp + u64::from(slot))).collect();
        let mut closures = values.iter().filter_map(|&value| Block::closure(value, &self.memory));
        match closures
            .find(|&it| self.code_of(it) == Some(Site::Instruction(module, function.start)))
        {
            Some(own) => self.link(own, 0).result,
            None => only(values.iter().filter_map(|&value| Pending::at(value, &self.memory))),
        }
    }

    /// Sorts what one of Lwt's closures has captured by its shape, since its order differs between releases.
    fn link(&mut self, closure: Block, wrappers: usize) -> Link {
        let values: Vec<u64> = closure.captured(&self.memory).collect();
        let mut results: Vec<Pending> =
            values.iter().filter_map(|&it| Pending::at(it, &self.memory)).collect();
        let (is_wrapper, mut continuation) = (results.is_empty(), None);
        for value in values {
            let Some(inner) = Block::closure(value, &self.memory) else { continue };
            let Some(code) = self.code_of(inner) else { continue };
            if matches!(self.role(code), Role::Other | Role::Loop) {
                continuation = continuation.or(Some(code));
            } else if wrappers < MAX_WRAPPERS {
                let wrapped = self.link(inner, wrappers + 1);
                results.extend(wrapped.result.filter(|_| is_wrapper));
                continuation = continuation.or(wrapped.continuation);
            }
        }
        Link { result: only(results.into_iter()), continuation }
    }

    /// The continuations of what waits for the promise, innermost first.
    fn chain(&mut self, mut promise: Pending) -> Option<Vec<Site>> {
        let mut sites = Vec::new();
        for _ in 0..MAX_LINKS {
            let waiters = promise.waiters(&self.memory)?;
            let mut links = Vec::new();
            for &waiter in &waiters {
                let code = self.code_of(waiter)?;
                let is_lwts = matches!(self.role(code), Role::Callback | Role::Core);
                links.push(is_lwts.then(|| self.link(waiter, 0))?);
            }
            sites.extend((links.len() > 1).then_some(Site::Marker(Marker::SeveralWaiters)));
            let Some(link) = links.iter().find(|link| link.result.is_some()).or(links.first())
            else {
                return Some(sites);
            };
            sites.extend(
                link.continuation
                    .and_then(Site::code)
                    .map(|(module, start)| Site::Awaiting(module, start)),
            );
            let Some(next) = link.result else { return Some(sites) };
            promise = next;
        }
        sites.push(Site::Marker(Marker::MoreWaiters));
        Some(sites)
    }
}
