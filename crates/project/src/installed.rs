//! The libraries that opam, dune or the system have installed.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use crate::units::Units;

const SYSTEM: [&str; 5] = [
    "/usr/lib/ocaml",
    "/usr/lib64/ocaml",
    "/usr/local/lib/ocaml",
    "/usr/lib/x86_64-linux-gnu/ocaml",
    "/usr/lib/aarch64-linux-gnu/ocaml",
];
/// This reaches `5.3.0/coq-core/plugins/ltac/.private/unit.cmx`.
const DEPTH: usize = 6;

/// The installed units, as seen from these directories.
pub(crate) fn units(near: &[PathBuf]) -> Units {
    let children = |directory: PathBuf| directory.read_dir().into_iter().flatten().flatten();
    let variable = |name: &str| env::var_os(name).map(PathBuf::from);
    let mut roots: Vec<PathBuf> = SYSTEM.map(PathBuf::from).into();
    roots.extend(env::var_os("OCAMLPATH").iter().flat_map(env::split_paths));
    roots.extend(variable("OCAMLLIB"));
    match variable("OPAM_SWITCH_PREFIX") {
        Some(switch) => roots.push(switch.join("lib")),
        None => {
            let opam = variable("OPAMROOT").or_else(|| Some(env::home_dir()?.join(".opam")));
            roots.extend(
                opam.into_iter().flat_map(children).map(|switch| switch.path().join("lib")),
            );
        }
    }
    for above in near.iter().flat_map(|directory| directory.ancestors()) {
        roots.push(above.join("_opam/lib"));
        let packages = children(above.join("_build/_private/default/.pkg"));
        roots.extend(packages.map(|package| package.path().join("target/lib")));
    }
    let roots: BTreeSet<PathBuf> = roots.iter().flat_map(|root| root.canonicalize()).collect();
    let mut units = Units::default();
    roots.iter().for_each(|root| units.add_under(root, DEPTH));
    units
}

/// The name by which findlib knows the unit's library, such as `lwt.unix`.
pub(crate) fn library_of(cmx: &Path) -> Option<String> {
    let directory = directory_of(cmx)?;
    if directory.join("stdlib.cmxa").exists() {
        return Some(cmx.file_stem()?.to_string_lossy().to_lowercase());
    }
    let package = directory.ancestors().find(|above| above.join("META").exists());
    let name = directory.strip_prefix(package.unwrap_or(directory).parent()?).ok()?;
    Some(name.to_string_lossy().replace('/', "."))
}

/// The directory of the unit's library, in which its sources are too.
pub(crate) fn directory_of(cmx: &Path) -> Option<&Path> {
    cmx.ancestors().skip(1).find(|directory| !directory.ends_with(".private"))
}
