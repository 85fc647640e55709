//! Any input, of whichever format the seeds have.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let source = input::Source::from_reader(std::io::Cursor::new(bytes.to_vec()));
    if let Ok(mut input) = source.read()
        && let Ok(loaded) = stacks::load(&mut input, &stacks::Options::default())
    {
        let costs = loaded.profile.function_costs();
        let exclusive: u64 = costs.iter().map(|cost| cost.exclusive).sum();
        assert_eq!(exclusive, loaded.profile.total_weight());
        output::export::folded::write(&loaded.profile, &mut std::io::sink()).unwrap();
    }
});
