//! Which frame an allocation is charged to.

use binary::Callee;
use binary::runtime_names::{is_apply, is_c_call, is_runtime};

use crate::replay::modules::Binaries;
use crate::unwind::trace::{Frame, Site};

/// The code that asked the runtime for a block, and how many frames there are up to and with it.
/// That is the innermost OCaml frame, unless a C stub of the program's own lies in between.
pub(crate) fn allocating_site(
    frames: &[Frame],
    offset: u64,
    binaries: &impl Binaries,
) -> (usize, Option<Site>) {
    let functions = frames.iter().map(|frame| binaries.function_at(frame.site));
    let in_c = functions
        .take_while(|found| !found.is_some_and(|(_, image, function)| image.is_ocaml(function)));
    let symbols: Vec<_> = in_c
        .map(|found| found.and_then(|(_, image, f)| image.symbol(f)).unwrap_or_default())
        .collect();
    let runtime = symbols.iter().rposition(|symbol| is_runtime(symbol) && !is_c_call(symbol));
    let after = runtime.map_or(0, |outermost| outermost + 1);
    let at = after + symbols[after..].iter().take_while(|symbol| is_c_call(symbol)).count();
    let Some(&Frame { site: Site::Return(module, address), .. }) = frames.get(at) else {
        return (0, None);
    };
    let sizes = binaries.image(module).map(|image| image.block_sizes(address)).unwrap_or_default();
    let mut ends = sizes.iter().scan(0, |end, &bytes| {
        *end += u64::from(bytes);
        Some(*end)
    });
    let block =
        ends.position(|end| offset < end).map(|block| Site::Block(module, address, block as u8));
    (at + 1, block.or(Some(Site::Return(module, address))))
}

/// The frames, and between two of OCaml code, the function that the outer one called if that is not the
/// inner one. A leak is often made by a library's function that the user's own ends with.
pub(crate) fn with_tail_callers(frames: &[Frame], binaries: &impl Binaries) -> Vec<Frame> {
    let between = |inner: Site, outer: Site| {
        let Site::Return(module, address) = outer else { return None };
        let (its_module, its_image, function) = binaries.function_at(inner)?;
        let image = binaries.image(module).filter(|_| its_image.is_ocaml(function))?;
        let Callee::Direct(target) = image.call_before(address)?.callee else { return None };
        let called = image.function_at(target).filter(|&it| image.is_ocaml(it))?;
        let is_other = its_module != module || !function.contains(target);
        let is_stub = || image.symbol(called).is_some_and(|symbol| is_apply(&symbol));
        (is_other && !is_stub()).then_some(Frame::from(Site::Instruction(module, target)))
    };
    let with_next =
        |pair: &[Frame]| between(pair[0].site, pair[1].site).into_iter().chain([pair[1]]);
    frames.iter().copied().take(1).chain(frames.windows(2).flat_map(with_next)).collect()
}
