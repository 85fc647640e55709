//! Files that other profilers write, and texts that no profiler wrote.

use crate::inputs;

#[test]
fn symbols_with_a_dollar_for_the_separator_are_read() {
    let text = inputs().run("export --format folded dollar.folded").text();
    assert_eq!(text, "app;Main.run;Stdlib.List.map;Stdlib.Buffer.add_char 3\n");
}

#[test]
fn fractional_weights_count_and_add_to_whole_ones() {
    let report = inputs().report("fraction.folded");
    assert_eq!(
        ["emit", "parse", "check"].map(|name| report.inclusive(name).round()),
        [63.0, 32.0, 5.0]
    );
    for order in ["fraction.folded -", "- fraction.folded"] {
        let sum = inputs()
            .piping("main;parse 2\n")
            .run(&format!("export --format folded {order}"))
            .text();
        assert!(sum.contains("main;parse 3.5\n") && sum.contains("main;check 0.25\n"), "{sum}");
    }
    let diff = inputs().piping("main;parse 3\nmain;emit 3\n").diff("fraction.folded -");
    assert_eq!(diff.function("emit")["exclusive"]["change"], 0.0);
    let text = inputs().piping("main;parse 3\nmain;emit 3\n").run("diff fraction.folded -").text();
    assert!(text.contains(": 4.75 → 6, +1.25 ± ") && text.contains("(weight a run)"), "{text}");
    let saved = inputs().run("export --format pprof fraction.folded").stdout;
    assert!(inputs().piping(saved).run("report").text().starts_with("total weight 4.75\n"));
}

#[test]
fn folded_weights_are_never_called_samples() {
    for command in ["", "report", "report --by thread", "diff dollar.folded", "export --format dot"]
    {
        let outcome = inputs().run(&format!("{command} dollar.folded"));
        let said = outcome.text() + &outcome.stderr;
        // inferno's script has the word too.
        assert!(
            !said.contains("3 samples") && !outcome.stderr.contains("samples"),
            "{command}: {said}"
        );
    }
    assert_eq!(inputs().report("dollar.folded").0["unit"], "unknown");
}

#[test]
fn pprofs_units_and_counts_are_read() {
    let text = inputs().run("report microseconds.pb.gz").text();
    assert!(text.starts_with("wall: 2.00 s in 200 samples\n"), "{text}");
}

#[test]
fn pprofs_legacy_formats_are_refused_by_name() {
    inputs()
        .run("legacy-heap.txt")
        .fails_with(&["legacy-heap.txt", "heap profile in pprof's legacy format"]);
    let cpu: Vec<u8> =
        [0_u64, 3, 0, 10_000, 0, 1, 1, 0x401000].into_iter().flat_map(u64::to_le_bytes).collect();
    for bytes in [
        &cpu[..],
        b"heap profile: 1: 8 [1: 8] @ heapprofile\n 1: 8 [1: 8] @ 0x401000\n",
        b"goroutine profile: total 2\n2 @ 0x401000\n#\t0x401000\tmain.f+0x1\t/f.go:3\n",
        b"--- contention:\ncycles/second=1\n5 1 @ 0x401000\n",
    ] {
        inputs().piping(bytes).run("").fails_with(&["pprof's legacy format"]);
    }
}

#[test]
fn foreign_text_is_not_taken_for_perfs() {
    let traced = "@[\n\t401000 f+4 (/app)\n]: 5\n".repeat(20);
    for text in [
        "0000000000401000 T main\n0000000000401020 T helper\n",
        "f:\n\tadd %eax, %ebx\n\tdec %ecx\n\tret\n",
        "all:\n\tcc -o app app.c\n",
        "format = java\n\n 0x1 load (App.java:10)\n 0x2 main (App.java:3)\n",
        &traced,
    ] {
        inputs().piping(text).run("report").fails_with(&["give a perf.data file"]);
    }
}

#[test]
fn a_count_or_a_total_past_its_limit_is_refused() {
    for count in ["70368744177665", "99999999999999999999999"] {
        for text in [
            format!("a;b 1\na;c {count}\n"),
            format!(
                "app 1 1.000001: 5 cycles: 401000 f (/app)\napp 1 1.000002: {count} cycles: 401000 f (/app)\n"
            ),
            format!("samples  %        symbol name\n{count} 50.0000  f\n1        50.0000  g\n"),
        ] {
            inputs().piping(text).run("report").fails_with(&["line 2", "2^46"]);
        }
    }
    inputs().piping("a;b 70368744177664\n".repeat(1 << 18)).run("report").fails_with(&["2^60"]);
}

#[test]
fn a_stream_that_needs_too_much_memory_is_not_called_damaged() {
    // Each header asks for a window of 1 GiB.
    let zstd = b"\x28\xb5\x2f\xfd\x00\xa0\x01\x00\x00".to_vec();
    let mut xz = b"\xfd7zXZ\0\0\0\xff\x12\xd9\x41".to_vec();
    let block = b"\x02\x00\x21\x01\x24\0\0\0";
    let mut checksum = flate2::Crc::new();
    checksum.update(block);
    xz.extend([&block[..], &checksum.sum().to_le_bytes(), &[0; 16]].concat());
    for bytes in [zstd, xz] {
        let outcome = inputs().piping(bytes).run("");
        outcome.fails_with(&["more memory", "decompress it with"]);
        assert!(!outcome.stderr.contains("damaged"));
    }
}
