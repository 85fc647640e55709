//! What the colours mean.

use inferno::flamegraph::color::Color;
use profile::{Category, Function, Language};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Hue {
    Ocaml,
    Standard,
    Gc,
    Native,
    Kernel,
    Memory,
    /// The box stands for frames that the input does not have.
    Unknown,
    /// The box is not a function, but the root, a command, or frames that are left out.
    Neutral,
    Grew,
    New,
    Shrank,
    Vanished,
    Unchanged,
}

impl Hue {
    pub(super) fn of(function: &Function, category: Category) -> Hue {
        match function.language {
            Language::Ocaml if function.is_standard() => Hue::Standard,
            Language::Ocaml => Hue::Ocaml,
            Language::Native if category.is_gc() || category == Category::WriteBarrier => Hue::Gc,
            Language::Native => Hue::Native,
            Language::Kernel => Hue::Kernel,
            Language::Marker if matches!(category, Category::Memory(_)) => Hue::Memory,
            Language::Marker => Hue::Unknown,
        }
    }

    /// Its colour, and its entry in the legend, which names the colour since inferno has no swatches.
    fn meaning(self) -> ([u8; 3], Option<&'static str>) {
        match self {
            Hue::Ocaml => ([246, 140, 56], Some("orange: your OCaml")),
            Hue::Standard => ([240, 204, 64], Some("yellow: stdlib")),
            Hue::Gc => ([96, 196, 132], Some("green: GC")),
            Hue::Native => ([108, 170, 232], Some("blue: C")),
            Hue::Kernel => ([186, 150, 226], Some("purple: kernel")),
            Hue::Memory => ([236, 150, 180], Some("pink: kind of memory")),
            Hue::Unknown => ([176, 176, 176], Some("grey: unknown")),
            Hue::Neutral => ([222, 218, 208], None),
            Hue::Grew => ([240, 96, 80], Some("red: grew")),
            Hue::New => ([232, 108, 200], Some("pink: new")),
            Hue::Shrank => ([84, 152, 236], Some("blue: shrank")),
            Hue::Vanished => ([72, 200, 184], Some("teal: vanished")),
            Hue::Unchanged => ([212, 212, 212], Some("grey: noise")),
        }
    }

    pub(super) fn legend(self) -> Option<&'static str> {
        self.meaning().1
    }

    /// Its colour mixed with white, where a `paleness` of 1 gives pure white.
    pub(super) fn colour(self, paleness: f64) -> Color {
        let [r, g, b] =
            self.meaning().0.map(|value| value + (f64::from(255 - value) * paleness) as u8);
        Color { r, g, b }
    }
}
