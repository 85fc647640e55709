//! The frame that we work out from the tables and the code, against the compiler's own CFI.

use std::path::{Path, PathBuf};

use ocaml_callgraph_binary::{Callee, Function, Image, OcamlFrame, Rule, Saved};

fn tour(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../testdata/recordings").join(name).join("tour")
}

#[test]
fn the_tables_agree_with_the_cfi_but_for_its_known_errors() {
    for name in ["tour-4.06", "tour-4.14", "tour-5.3", "tour-5.3-fp"] {
        let image = Image::open(&tour(name)).unwrap();
        let (mut same, mut different, mut unknown) = (0, 0, 0);
        let small = image
            .named_functions(0..u64::MAX)
            .filter(|&f| image.is_ocaml(f) && f.end - f.start < 600);
        for function in small {
            for address in
                (function.start..function.end).filter(|&at| image.is_instruction(function, at))
            {
                let cfi = image.cfi_rule(address).map(|rule| rule.frame_address);
                match image.ocaml_frame(function, address) {
                    OcamlFrame::At(frame) if Some(frame) == cfi => same += 1,
                    OcamlFrame::At(_) | OcamlFrame::InLink(_) => different += 1,
                    OcamlFrame::AtTrap
                    | OcamlFrame::AtHandler(_)
                    | OcamlFrame::Abandoned
                    | OcamlFrame::Unknown => unknown += 1,
                }
            }
        }
        // With frame pointers the CFI is wrong at every `ret`; on OCaml 5, in every stack check's stub.
        let allowed = if name.contains('5') { 0.12 } else { 0.02 };
        assert!(
            same > 10_000 && f64::from(different + unknown) < allowed * f64::from(same),
            "{name}: {same} {different} {unknown}"
        );
    }
}

#[test]
fn following_c_code_gives_the_frames_that_its_cfi_does() {
    let image = Image::open(&tour("tour-5.3")).unwrap();
    let (mut same, mut different) = (0, 0);
    let returns = |address: u64| {
        let Callee::Direct(callee) = image.call_before(address).unwrap().callee else {
            return false;
        };
        let name = image.function_at(callee).and_then(|f| image.symbol(f)).unwrap_or_default();
        !["error", "raise", "fail", "invalid", "bad_", "out_of"]
            .iter()
            .any(|word| name.contains(word))
    };
    let is_gccs = |f: Function| !image.is_ocaml(f) && !image.is_runtime_stub(f);
    for function in image.named_functions(0..u64::MAX).filter(|&f| is_gccs(f)) {
        for &address in &image.exits(function).calls {
            let Some(cfi) = image.cfi_rule(address - 1).filter(|_| returns(address)) else {
                continue;
            };
            let rbx = |rule: &Rule| match rule.saved.iter().find(|(register, _)| *register == 3) {
                Some(&(_, Saved::AtFrame(offset))) => Some(rule.frame_address.offset + offset),
                Some((_, Saved::At(place))) => Some(place.offset),
                _ => None,
            };
            let is_same =
                |ours: Rule| (ours.frame_address, rbx(&ours)) == (cfi.frame_address, rbx(&cfi));
            match image.rule_from_code(address).is_some_and(is_same) {
                true => same += 1,
                false => different += 1,
            }
        }
    }
    assert!(same > 1500 && different < same / 100, "{same} {different}");
}

/// The expected values are read from the instructions of the runtime's `arm64.S`.
#[test]
fn arm64s_stubs_tell_where_their_return_address_is() {
    let image = Image::open(&tour("tour-arm64-4.13")).unwrap();
    let named = |name: &str| image.function_symbols().find(|it| it.1 == name).unwrap().0;
    let return_address = |address| image.cfi_rule(address).unwrap().return_address;
    // Its last two instructions follow its call, which has overwritten the link register.
    let c_call = named("caml_c_call");
    for address in [c_call.end - 8, c_call.end - 4] {
        assert_eq!(image.ocaml_frame(c_call, address), OcamlFrame::Unknown);
        assert_eq!(return_address(address), Saved::InRegister(19));
    }
    // Its third instruction moves `sp` to the trap, and the next two pop that.
    let raise = named("caml_raise_exn");
    let frames = [3, 4, 5].map(|index| image.ocaml_frame(raise, raise.start + 4 * index));
    assert_eq!(frames, [OcamlFrame::AtTrap, OcamlFrame::AtTrap, OcamlFrame::AtHandler(16)]);
    let is_stub = |&address: &u64| {
        image
            .function_at(address)
            .and_then(|it| image.raw_name(it))
            .is_some_and(|it| it == "memmove@plt")
    };
    let stub: Vec<u64> = (0..c_call.start).step_by(4).filter(is_stub).collect();
    assert!(
        stub.len() >= 4 && stub.into_iter().all(|it| return_address(it) == Saved::InRegister(30))
    );
}
