//! Symbols, mangled or not.
#![no_main]

libfuzzer_sys::fuzz_target!(|symbol: &str| {
    assert_eq!(binary::readable_names(&[symbol]).len(), 1);
    assert!(binary::same_symbol(symbol, symbol));
    binary::same_symbol("T.f_1", symbol);
});
