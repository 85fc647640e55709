//! Whether the code allows one frame to be the caller of another.

use binary::{Function, Image};

use crate::unwind::trace::ModuleId;

/// A site in a binary that we have.
#[derive(Clone, Copy)]
pub(crate) struct Code<'a> {
    pub(crate) module: ModuleId,
    pub(crate) image: &'a Image,
    pub(crate) address: u64,
}

/// A function, where we know it.
pub(crate) type Callee<'a> = Option<(ModuleId, &'a Image, Function)>;

/// Whether the call that returns to `caller` can have led to `callee`, by tail calls or directly.
pub(crate) fn can_call(caller: Code<'_>, callee: Callee<'_>) -> bool {
    let image = caller.image;
    let Some(call) = image.call_before(caller.address) else { return false };
    let descriptor = image.descriptor(caller.address);
    let is_from_ocaml = image.function_at(caller.address - 1).is_some_and(|f| image.is_ocaml(f));
    if let Some((_, callee_image, function)) = callee {
        if callee_image.is_ocaml(function) {
            // The collector has to walk through every call of OCaml code.
            let is_from_runtime = descriptor.is_some_and(|d| d.returns_to_c());
            if descriptor.is_none() || !is_from_runtime && call.primitive.is_some() {
                return false;
            }
        } else if is_from_ocaml && !image.leaves_ocaml(call) {
            // OCaml code tail-calls nothing of the runtime but the effect primitives.
            return callee_image.is_runtime_stub(function);
        }
    }
    let local = callee.filter(|&(module, ..)| module == caller.module);
    image.can_enter(call, local.map(|(.., function)| function))
}
