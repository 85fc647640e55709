//! Builds of `release.ml` that differ as releases do.

use std::fs;
use std::path::Path;

use crate::{Compiler, Workload};

/// A change to the source.
#[derive(Clone, Copy, Debug)]
pub enum Edit {
    /// This many lines of comment, and as many unused functions, at the top.
    Shift(usize),
    /// `checksum` does this many units of work in place of 2. The whole program does about 10.
    Checksum(f64),
    /// `wrapper` is inlined.
    Inline,
    /// `modern` runs in place of `legacy`.
    Replace,
}

/// Builds it as `directory/name`, over any earlier build. `work` scales its run.
pub fn build(
    compiler: Compiler,
    directory: &Path,
    name: &str,
    edits: &[Edit],
    work: u32,
) -> Workload {
    let original = fs::read_to_string(crate::repository().join("testdata/programs/release.ml"));
    let edit = |source: String, edit: &Edit| match *edit {
        Edit::Shift(count) => {
            let unused = |index| {
                format!(
                    "(* A remark. *)\nlet unused{index} l = List.map (fun x -> x + {index}) l\n"
                )
            };
            (0..count).map(unused).collect::<String>() + &source
        }
        Edit::Checksum(units) => {
            source.replace("2 (* edit: checksum *)", &format!("{:.0} / 100", units * 100.0))
        }
        Edit::Inline => source.replace("[@inline never] (* edit: wrapper *)", "[@inline always]"),
        Edit::Replace => source.replace("legacy () (* edit: last *)", "modern ()"),
    };
    let source = edits.iter().fold(original.expect("the checkout has it"), edit);
    fs::write(directory.join("release.ml"), source).expect("the directory is writable");
    crate::run(compiler.ocamlopt(directory).args([
        "-g",
        "-ccopt",
        "-Wl,--build-id",
        "-o",
        name,
        "release.ml",
    ]));
    Workload::new(compiler, directory, directory.join(name), &[&work.to_string()])
}
