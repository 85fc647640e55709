//! The OCaml compilers that we test with.

use std::path::{Path, PathBuf};
use std::process::Command;

/// An installed compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    /// The distribution's: 4.13 on Debian 12.
    System,
    /// The oldest layout of frame tables.
    V4_06,
    /// The last OCaml 4.
    V4_14,
    /// OCaml 5 as people have it.
    V5_3,
    /// With frame pointers, so that the kernel's chain is true.
    V5_3Fp,
    /// The newest, with frame pointers.
    V5_4Fp,
}

impl Compiler {
    /// Its directory among the tools.
    pub fn name(self) -> &'static str {
        match self {
            Compiler::System => "system",
            Compiler::V4_06 => "4.06",
            Compiler::V4_14 => "4.14",
            Compiler::V5_3 => "5.3",
            Compiler::V5_3Fp => "5.3-fp",
            Compiler::V5_4Fp => "5.4-fp",
        }
    }

    /// Whether OCaml frames are on fibers.
    pub fn is_ocaml_5(self) -> bool {
        self.name().starts_with('5')
    }

    /// One of its programs.
    pub fn program(self, name: &str) -> PathBuf {
        if self == Compiler::System {
            return crate::tool(name).get_program().into();
        }
        let program = crate::tools().join(self.name()).join("bin").join(name);
        assert!(
            program.exists(),
            "OCaml {} is missing; .ci/install-tools installs it",
            self.name()
        );
        program
    }

    /// Sets what conda's activation script would.
    pub fn activate(self, command: &mut Command) -> &mut Command {
        if self == Compiler::System {
            return command;
        }
        let prefix = crate::tools().join(self.name());
        let path =
            format!("{}/bin:{}", prefix.display(), std::env::var("PATH").unwrap_or_default());
        command.env("PATH", path).env("OCAMLLIB", prefix.join("lib/ocaml"));
        command.env("OCAML_PREFIX", &prefix).env("CONDA_PREFIX", &prefix)
    }

    /// `ocamlopt`, to run in `directory`.
    pub fn ocamlopt(self, directory: &Path) -> Command {
        let mut command = Command::new(self.program("ocamlopt"));
        self.activate(&mut command).current_dir(directory);
        command
    }

    /// The directory of its standard library.
    pub fn library(self) -> PathBuf {
        let printed = crate::run(self.ocamlopt(Path::new(".")).arg("-where"));
        String::from_utf8_lossy(&printed).trim().into()
    }

    /// What links the Unix library.
    pub const UNIX: &[&str] = &["-I", "+unix", "unix.cmxa"];
    /// What links that and the threads library.
    pub const THREADS: &[&str] = &["-I", "+unix", "unix.cmxa", "-I", "+threads", "threads.cmxa"];

    /// Builds `testdata/programs/NAME.ml`, with its C stubs, as `directory/NAME`.
    pub fn build(self, directory: &Path, name: &str, flags: &[&str]) -> PathBuf {
        let programs = crate::repository().join("testdata/programs");
        let mut sources = vec![format!("{name}.ml"), format!("{name}_stubs.c")];
        sources.extend((self == Compiler::V4_06).then(|| "old_glibc.c".into()));
        sources.retain(|source| programs.join(source).exists());
        for source in &sources {
            std::fs::copy(programs.join(source), directory.join(source))
                .expect("the directory is writable");
        }
        crate::run(self.ocamlopt(directory).args(["-g", "-o", name]).args(flags).args(sources));
        directory.join(name)
    }
}
