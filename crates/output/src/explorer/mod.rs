//! The explorer: one HTML file with the scripts of `page/`, and the profile as blocks of gzipped JSON.
//!
//! All that a stack is charged for is worked out here, by the code that `report` uses, and once for each
//! setting of the switches. The scripts only add up the samples that the user has chosen.

mod shape;
mod side;
mod tables;

use std::io::{self, Write};

use base64::Engine;
use profile::{Function, Profile};
use serde::Serialize;
use side::Side;
use tables::Comparison;

use crate::diff::Diff;

const TEMPLATE: &str = include_str!("page/index.html");
const STYLE: &str = include_str!("page/style.css");
/// Each module comes after those that it imports.
const MODULES: [&str; 13] = [
    include_str!("page/data.js"),
    include_str!("page/format.js"),
    include_str!("page/view.js"),
    include_str!("page/dom.js"),
    include_str!("page/costs.js"),
    include_str!("page/columns.js"),
    include_str!("page/boxes.js"),
    include_str!("page/flamegraph.js"),
    include_str!("page/timeline.js"),
    include_str!("page/overview.js"),
    include_str!("page/functions.js"),
    include_str!("page/source.js"),
    include_str!("page/main.js"),
];

/// The text of a function's file.
pub struct SourceText {
    /// All of it.
    pub text: String,
    /// Whether it is known to be what was compiled.
    pub is_checked: bool,
}

/// Gives a function's source, or else the reason why there is none.
pub type ReadSource<'a> = &'a mut dyn FnMut(&Function) -> Result<SourceText, &'static str>;

/// A page that is being put together.
#[derive(Default, Serialize)]
pub struct Page {
    title: String,
    sides: Vec<Side>,
    comparison: Option<Comparison>,
    is_inverted: bool,
    /// The page decodes each of these when it needs it.
    #[serde(skip)]
    blocks: Vec<String>,
}

impl Page {
    /// A page without profiles. Without a title it takes that of the first.
    pub fn new(title: Option<&str>, is_inverted: bool) -> Page {
        Page { title: title.unwrap_or_default().into(), is_inverted, ..Page::default() }
    }

    /// Adds a profile, under a name if there are to be several.
    pub fn add(&mut self, name: &str, profile: &Profile, source: ReadSource<'_>) -> io::Result<()> {
        if self.title.is_empty() {
            self.title =
                profile.only_command().filter(|it| !it.is_empty()).unwrap_or("Profile").into();
        }
        self.sides.push(Side::new(name, profile, source, &mut self.blocks)?);
        Ok(())
    }

    /// Adds the comparison of the two profiles.
    pub fn compare(&mut self, diff: &Diff<'_>) {
        self.comparison = Some(Comparison::new(diff));
    }

    /// How many source files it holds.
    pub fn source_count(&self) -> usize {
        self.sides.iter().map(|side| side.sources.len()).sum()
    }

    /// What was given up to keep it small.
    pub fn thinned(&self) -> impl Iterator<Item = &String> {
        self.sides.iter().flat_map(|side| &side.thinned)
    }

    /// Writes it as HTML. The user's text is only in the blocks, so it cannot become markup.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        write!(out, "{TEMPLATE}<style>\n{STYLE}</style>\n")?;
        writeln!(out, r#"<script type="text/plain" id="page">{}</script>"#, block(self)?)?;
        for (index, block) in self.blocks.iter().enumerate() {
            writeln!(out, r#"<script type="text/plain" id="block-{index}">{block}</script>"#)?;
        }
        // A page that is one file can import nothing, so the modules become one.
        writeln!(out, r#"<script type="module">"#)?;
        let lines = MODULES.iter().flat_map(|module| module.lines());
        lines
            .filter(|line| !line.starts_with("import "))
            .try_for_each(|line| writeln!(out, "{line}"))?;
        writeln!(out, "</script>")
    }
}

fn block(value: &impl Serialize) -> io::Result<String> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    gzip.write_all(&serde_json::to_vec(value)?)?;
    Ok(base64::engine::general_purpose::STANDARD.encode(gzip.finish()?))
}
