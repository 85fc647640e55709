//! What the colours mean.

use profile::{Category, Function, Language};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Hue {
    Ocaml,
    Standard,
    Gc,
    Native,
    Kernel,
    /// Frames that we do not have.
    Unknown,
    /// The root and the commands.
    Frame,
    Grew,
    New,
    Shrank,
    Vanished,
    Unchanged,
    Memory,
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

    /// Its entry in the legend, and its colour.
    pub(super) fn meaning(self) -> (Option<&'static str>, [u8; 3]) {
        match self {
            Hue::Ocaml => (Some("your OCaml"), [246, 140, 56]),
            Hue::Standard => (Some("standard library"), [240, 208, 84]),
            Hue::Gc => (Some("GC"), [96, 196, 132]),
            Hue::Native => (Some("other C"), [120, 178, 232]),
            Hue::Kernel => (Some("kernel"), [186, 158, 222]),
            Hue::Unknown => (Some("not in the data"), [176, 176, 176]),
            Hue::Memory => (Some("kind of memory"), [236, 150, 180]),
            Hue::Frame => (None, [222, 218, 208]),
            Hue::Grew => (Some("grew"), [240, 96, 80]),
            Hue::New => (Some("new"), [232, 108, 200]),
            Hue::Shrank => (Some("shrank"), [84, 152, 236]),
            Hue::Vanished => (Some("vanished"), [72, 200, 184]),
            Hue::Unchanged => (Some("within noise"), [220, 220, 220]),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Fill {
    pub(super) hue: Hue,
    /// Sets neighbours of one hue apart.
    shade: u8,
    /// From 0 for an observed frame to 4 for one that is all estimate.
    pub(super) stripes: u8,
}

impl Fill {
    pub(super) fn new(hue: Hue, name: &str) -> Fill {
        Fill {
            hue,
            shade: name.bytes().fold(0_u8, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte)) % 4,
            stripes: 0,
        }
    }

    /// Paler, the further `strength` is below 1.
    pub(super) fn graded(hue: Hue, strength: f64) -> Fill {
        let shade = if hue == Hue::Unchanged { 0 } else { (6.0 * (1.0 - strength)).round() as u8 };
        Fill { hue, shade, stripes: 0 }
    }

    /// With wider stripes, the larger the percentage of the frame's samples that only estimate it.
    pub(super) fn striped(self, percent: f64) -> Fill {
        Fill { stripes: if percent < 1.0 { 0 } else { (percent / 25.0).ceil() as u8 }, ..self }
    }

    /// The value of a `fill` attribute.
    pub(super) fn paint(self) -> String {
        if self.stripes == 0 { self.colour() } else { format!("url(#{})", self.pattern_id()) }
    }

    /// The `<pattern>` that its paint refers to, if it does.
    pub(super) fn pattern(self) -> Option<String> {
        let (id, colour, width) = (self.pattern_id(), self.colour(), self.stripes);
        (width > 0).then(|| {
            format!(
                r##"<pattern id="{id}" width="8" height="8" patternUnits="userSpaceOnUse" patternTransform="rotate(45)"><rect width="8" height="8" fill="{colour}"/><rect width="{width}" height="8" fill="#fff" opacity=".7"/></pattern>"##
            )
        })
    }

    fn pattern_id(self) -> String {
        format!("e{}-{}{}", self.hue as u8, self.shade, self.stripes)
    }

    fn colour(self) -> String {
        let [red, green, blue] =
            self.hue.meaning().1.map(|value| value + (255 - value) / 10 * self.shade);
        format!("#{red:02x}{green:02x}{blue:02x}")
    }
}
