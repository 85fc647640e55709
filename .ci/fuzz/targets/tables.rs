//! An ELF file's frame tables, and all that is read through them.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(image) = binary::Image::from_bytes(bytes.to_vec()) else { return };
    let Some(tables) = image.tables() else { return };
    for descriptor in tables.descriptors() {
        let address = descriptor.return_address;
        assert!(image.descriptor(address).is_some());
        let Some(function) = image.function_at(address - 1) else { continue };
        assert!(!image.call_frames(function, address, None).is_empty());
        image.ocaml_frame(function, function.start);
        image.cfi_rule(address);
        image.callers(function);
    }
});
