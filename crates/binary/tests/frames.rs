//! The frame that we work out from the tables, against the compiler's own CFI.

use std::path::Path;

use ocaml_callgraph_binary::{Image, OcamlFrame};

#[test]
fn the_tables_agree_with_the_cfi_but_for_its_known_errors() {
    for name in ["tour-4.06", "tour-4.14", "tour-5.3", "tour-5.3-fp"] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("../../testdata/recordings")
            .join(name)
            .join("tour");
        let image = Image::open(&path).unwrap();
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
                    OcamlFrame::AtTrap | OcamlFrame::Abandoned | OcamlFrame::Unknown => {
                        unknown += 1
                    }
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
