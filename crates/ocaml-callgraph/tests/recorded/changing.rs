//! A file that changes while we read it gives the right answer or a clear error.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::fixture;
use crate::support::scratch;

fn folding(directory: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ocaml-callgraph"));
    command.current_dir(directory).args(["export", "--format", "folded", "-"]);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[test]
fn a_binary_that_is_overwritten_meanwhile_keeps_its_names() {
    let directory = scratch();
    let text = fs::read(fixture("tour-4.14").join("script.txt")).unwrap();
    let other = fs::read(fixture("demo").join("demo")).unwrap();
    let [untouched, emptied, overwritten] = [None, Some(&[][..]), Some(&other[..])].map(|bytes| {
        let binary = directory.path().join("tour");
        fs::write(&binary, fs::read(fixture("tour-4.14").join("tour")).unwrap()).unwrap();
        let mut command = folding(directory.path());
        let mut tool = command.args(["--binary", "tour"]).stdin(Stdio::piped()).spawn().unwrap();
        // This is more than a pipe holds, so the tool is running by the end of it.
        tool.stdin.as_ref().unwrap().write_all(&text).unwrap();
        bytes.inspect(|bytes| fs::write(&binary, bytes).unwrap());
        drop(tool.stdin.take());
        tool.wait_with_output().unwrap()
    });
    assert!(untouched.status.success() && !untouched.stdout.is_empty());
    assert!(emptied == untouched && overwritten == untouched);
}

#[test]
fn an_input_that_is_cut_or_overwritten_meanwhile_is_refused() {
    let directory = scratch();
    let text = fs::read(fixture("tour-4.14").join("script.txt")).unwrap().repeat(400);
    let mut recording = fs::read(fixture("tour-4.14").join("junk.data")).unwrap();
    let word = |at: usize| u64::from_le_bytes(recording[at..at + 8].try_into().unwrap()) as usize;
    let records = word(40)..word(40) + word(48);
    // With no size in its header, a recording is read to the end of the file.
    recording[48..56].fill(0);
    let recording = [&recording[..records.start], &recording[records].repeat(2000)].concat();
    let path = directory.path().join("input");
    for (input, left) in [(&text, &[][..]), (&recording, &[]), (&recording, &text)] {
        fs::write(&path, input).unwrap();
        let whole = folding(directory.path()).stdin(File::open(&path).unwrap()).output().unwrap();
        assert!(whole.status.success());
        // On a busy machine the tool may finish before the change, so there are a few tries.
        let change_meanwhile = |_| {
            fs::write(&path, input).unwrap();
            let mut file = File::open(&path).unwrap();
            let mut tool =
                folding(directory.path()).stdin(file.try_clone().unwrap()).spawn().unwrap();
            // The tool shares our position in the file, which shows that it has begun.
            while file.stream_position().unwrap() < 1 << 20 && tool.try_wait().unwrap().is_none() {}
            fs::write(&path, left).unwrap();
            tool.wait_with_output().unwrap()
        };
        let output = (0..5).map(change_meanwhile).find(|output| *output != whole).unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{said}");
        assert!(said.contains("standard input: it was overwritten or cut while"), "{said}");
    }
}
