//! Which frame an allocation is charged to.

use binary::runtime_names::{is_c_call, is_runtime};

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
