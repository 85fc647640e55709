//! `inspect`: what a binary offers.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, anyhow};
use binary::{FoundBy, FrameTables, Image, runtime_names};
use output::text::{count, printable};

pub(crate) fn run(path: &Path) -> Result<()> {
    let image = Image::open(path).map_err(|error| {
        anyhow!("{}: {error}; give a native executable or a .cmxs", path.display())
    })?;
    let present = |is_there: bool| if is_there { "yes" } else { "no" }.to_owned();
    let build_id = image.build_id().map(binary::hex);
    let symbols =
        match (image.has_symbol_table(), image.named_functions(0..u64::MAX).count() as u64) {
            (_, 0) => "none".into(),
            (true, functions) => format!("{} functions", count(functions)),
            (false, functions) => format!("stripped; {} exported functions", count(functions)),
        };
    let mut facts = vec![
        ("file", path.display().to_string()),
        ("architecture", image.arch().name().into()),
        ("build id", build_id.unwrap_or("none".into())),
        ("symbols", symbols),
        ("call frame information", present(image.has_cfi())),
        ("line tables", present(image.has_line_tables())),
    ];
    match image.read_tables() {
        Ok(Some(tables)) => facts.extend(ocaml_facts(&image, tables)),
        Ok(None) => facts.push(("frame tables", "none: this is not native OCaml code".into())),
        Err(layout) => facts.push(("frame tables", format!("unusable: {layout}"))),
    }
    for (label, value) in facts {
        writeln!(io::stdout(), "{:24}{}", format!("{label}:"), printable(&value))?;
    }
    Ok(())
}

fn ocaml_facts(image: &Image, tables: &FrameTables) -> Vec<(&'static str, String)> {
    let descriptors = tables.descriptors();
    let located =
        descriptors.iter().filter(|&&d| image.debug_records(d).next().is_some()).count() as u64;
    let inlined =
        descriptors.iter().filter(|&&d| image.debug_records(d).nth(1).is_some()).count() as u64;
    let found_by = match tables.found_by {
        FoundBy::Index => runtime_names::FRAME_TABLES,
        FoundBy::UnitSymbols => "their symbols",
        FoundBy::Search => "searching the data",
    };
    let runtime = match image.runtime().map(|runtime| runtime.fibers().is_some()) {
        Some(false) => "OCaml 4: one stack for OCaml and C",
        Some(true) => "OCaml 5: OCaml frames on fibers",
        None => "not in this file",
    };
    vec![
        ("OCaml version", image.ocaml_version().unwrap_or("not recorded".into())),
        ("runtime", runtime.into()),
        ("frame pointers", if image.has_frame_pointers() { "yes" } else { "no" }.into()),
        ("frame tables", format!("{}, found by {found_by}", count(tables.table_count as u64))),
        ("layout", format!("OCaml {}", tables.format.versions())),
        ("descriptors", count(descriptors.len() as u64)),
        (
            "debug records",
            format!("for {} descriptors, {} with inlined calls", count(located), count(inlined)),
        ),
    ]
}
