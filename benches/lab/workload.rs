//! Programs to record, with their input.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Compiler;

/// A command that is ready to run in its directory.
#[derive(Clone, Debug)]
pub struct Workload {
    /// What to call it in a table.
    pub name: String,
    /// Whose environment it needs.
    pub compiler: Compiler,
    /// Where it runs, and where its recordings go.
    pub directory: PathBuf,
    /// The executable.
    pub program: PathBuf,
    /// Its arguments.
    pub arguments: Vec<String>,
}

impl Workload {
    /// A program of `testdata/programs`.
    pub fn own(compiler: Compiler, directory: &Path, name: &str, arguments: &[&str]) -> Workload {
        // A rebuild would orphan the recordings that a benchmark has kept.
        let built = Some(directory.join(name)).filter(|program| program.exists());
        Workload::new(
            compiler,
            directory,
            built.unwrap_or_else(|| compiler.build(directory, name, Compiler::UNIX)),
            arguments,
        )
    }

    /// Any program.
    pub fn new(
        compiler: Compiler,
        directory: &Path,
        program: PathBuf,
        arguments: &[&str],
    ) -> Workload {
        let name =
            format!("{} ({})", program.file_name().unwrap_or_default().display(), compiler.name());
        let arguments = arguments.iter().map(|&argument| argument.into()).collect();
        Workload { name, compiler, directory: directory.into(), program, arguments }
    }

    /// `ocamlopt.opt` compiling one large file: `copies` copies of these modules of its own library.
    pub fn compiling(
        compiler: Compiler,
        directory: &Path,
        modules: &[&str],
        copies: usize,
    ) -> Workload {
        let mut source = String::new();
        for (index, module) in modules.iter().cycle().take(modules.len() * copies).enumerate() {
            let text = fs::read_to_string(compiler.library().join(format!("{module}.ml")));
            source += &format!(
                "module M{index} = struct\n{}\nend\n",
                text.expect("the library has its sources")
            );
        }
        fs::write(directory.join("large.ml"), source).expect("the directory is writable");
        Workload::new(
            compiler,
            directory,
            compiler.program("ocamlopt.opt"),
            &["-w", "-a", "-c", "large.ml"],
        )
    }

    /// `coqc` checking `List.v` of its own library, with the plugins that it loads.
    pub fn coq(directory: &Path) -> Workload {
        let library = String::from_utf8_lossy(&crate::run(crate::tool("coqc").arg("-where")))
            .trim()
            .to_owned();
        fs::copy(Path::new(&library).join("theories/Lists/List.v"), directory.join("List.v"))
            .expect("Coq has List.v");
        Workload::new(Compiler::System, directory, Compiler::System.program("coqc"), &["List.v"])
    }
}
