//! Any input, of whichever format the seeds have.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let loaded = match input::Unread::from_reader(std::io::Cursor::new(bytes.to_vec())).read() {
        Ok(input::Input::Pprof(stream)) => saved::read(stream, None, false).ok(),
        Ok(other) => other
            .into_source()
            .and_then(|mut source| stacks::load(&mut *source, &Default::default()).ok())
            .map(|loaded| loaded.profile),
        Err(_) => None,
    };
    if let Some(profile) = loaded {
        let costs = profile.function_costs();
        let exclusive: u64 = costs.iter().map(|cost| cost.exclusive).sum();
        assert_eq!(exclusive, profile.total_weight());
        output::export::folded::write(&profile, &mut std::io::sink()).unwrap();
    }
});
