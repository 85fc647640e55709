//! What the colours mean.

use std::cmp::Reverse;

use indexmap::IndexMap;
use inferno::flamegraph::color::Color;
use profile::{Category, Function, Language, Memory, Profile, Wait};

/// The user's libraries are strong and warm, and all others are muted. The last colour of each list is
/// for the libraries that the legend has no room for.
const OWN: [[u8; 3]; 6] = [
    [250, 134, 40],
    [244, 96, 88],
    [255, 180, 30],
    [246, 112, 160],
    [214, 126, 70],
    [255, 160, 110],
];
const THIRD_PARTY: [[u8; 3]; 8] = [
    [140, 204, 208],
    [206, 180, 150],
    [204, 174, 200],
    [186, 200, 134],
    [164, 176, 208],
    [222, 178, 176],
    [156, 188, 170],
    [204, 208, 212],
];
/// The legend has room for so many letters of libraries' names.
const LEGEND_LETTERS: usize = 76;

/// A colour, and its entry in the legend.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Hue {
    /// A library of the user's, with its place in [`OWN`].
    Own(usize, String),
    /// Somebody else's, with its place in [`THIRD_PARTY`].
    ThirdParty(usize, String),
    Awaiting,
    Standard,
    Gc,
    Native,
    Kernel,
    Memory,
    Waiting,
    Data,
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

/// The hue of each function, by index. It does not depend on which way up the picture is.
pub(super) fn hues(profile: &Profile) -> Vec<Hue> {
    let (categories, libraries) = rayon::join(|| profile.usual_categories(), || libraries(profile));
    let hue = |(function, category): (&Function, Category)| match function.language {
        _ if function.is_awaiting() => Hue::Awaiting,
        _ if is_in_library(function) => {
            libraries[&(function.is_own(), function.library_name())].clone()
        }
        Language::Ocaml => Hue::Standard,
        Language::Native if category.is_gc() || category == Category::WriteBarrier => Hue::Gc,
        Language::Native => Hue::Native,
        Language::Kernel => Hue::Kernel,
        Language::Data => Hue::Data,
        Language::Marker if matches!(category, Category::Memory(_)) => Hue::Memory,
        Language::Marker if matches!(category, Category::Wait(_)) => Hue::Waiting,
        Language::Marker => Hue::Unknown,
    };
    profile.function_ids().map(|id| profile.function(id)).zip(categories).map(hue).collect()
}

/// Each function's colour in CSS, and its entry in the legend.
pub(crate) fn paints(profile: &Profile) -> Vec<(String, String)> {
    hues(profile).iter().map(|hue| (hue.colour(0.0).to_string(), hue.legend().into())).collect()
}

/// A category's colour in CSS. Waits are paler than work.
pub(crate) fn category_colour(category: Category) -> String {
    let [r, g, b] = match category {
        Category::Ocaml => OWN[0],
        Category::Stubs => [252, 186, 124],
        Category::MinorGc | Category::Memory(Memory::MinorHeap) => [132, 214, 110],
        Category::MajorGc | Category::Memory(Memory::MajorHeap) => [30, 140, 90],
        Category::WriteBarrier => [176, 176, 50],
        Category::CompareAndHash | Category::Memory(Memory::Stacks) => [232, 90, 130],
        Category::OtherC | Category::Memory(Memory::Malloc) => [70, 140, 226],
        Category::Kernel | Category::Memory(Memory::Files) => [156, 110, 216],
        Category::Synchronisation | Category::Wait(Wait::OtherDomains) => [236, 214, 130],
        Category::Wait(Wait::Io) => [140, 214, 224],
        Category::Wait(Wait::Lock | Wait::RuntimeLock) => [240, 170, 170],
        Category::Wait(Wait::Sleep) => [190, 198, 226],
        Category::Wait(_) => [184, 184, 184],
    };
    Color { r, g, b }.to_string()
}

fn is_in_library(function: &Function) -> bool {
    function.is_own() || function.language == Language::Ocaml && !function.is_standard()
}

/// The libraries that cover most of the picture get a colour each.
fn libraries(profile: &Profile) -> IndexMap<(bool, &str), Hue> {
    let mut areas: IndexMap<(bool, &str), u128> = IndexMap::new();
    for (id, cost) in profile.function_ids().zip(profile.function_costs()) {
        let function = profile.function(id);
        if is_in_library(function) {
            *areas.entry((function.is_own(), function.library_name())).or_default() +=
                u128::from(cost.inclusive);
        }
    }
    areas.sort_by_cached_key(|&key, &area| (Reverse(area), key));
    let own_count = areas.iter().filter(|&(&(is_own, _), &area)| is_own && area > 0).count();
    let (mut places, mut letters, mut package) = ([0; 2], 0, "");
    let mut hue = |(is_own, name): (bool, _)| {
        let (place, last) = match is_own {
            true => (&mut places[0], OWN.len() - 1),
            false => (&mut places[1], THIRD_PARTY.len() - 1),
        };
        // A long package's name is said once: `coq-core.kernel` is followed by `.tactics`.
        let rest = str::strip_prefix(name, package)
            .filter(|rest| !is_own && package.len() > 4 && rest.starts_with('.'));
        let entry = if is_own && own_count == 1 { "" } else { rest.unwrap_or(name) };
        letters += entry.len() + 3;
        let has_room = *place < last && (letters <= LEGEND_LETTERS || *place == 0);
        let (number, entry) = if has_room { (*place, entry) } else { (last, "others") };
        *place += 1;
        if !is_own {
            package = name.split('.').next().unwrap_or(name);
        }
        if is_own { Hue::Own(number, entry.into()) } else { Hue::ThirdParty(number, entry.into()) }
    };
    areas.into_keys().map(|key| (key, hue(key))).collect()
}

impl Hue {
    fn meaning(&self) -> ([u8; 3], &str) {
        match self {
            Hue::Own(place, name) => {
                (OWN[*place], if name.is_empty() { "your code" } else { name })
            }
            Hue::ThirdParty(place, name) => (THIRD_PARTY[*place], name),
            Hue::Awaiting => ([190, 232, 70], "awaits, not calls"),
            Hue::Standard => ([236, 222, 150], "stdlib"),
            Hue::Gc => ([96, 196, 132], "GC"),
            Hue::Native => ([108, 170, 232], "C"),
            Hue::Kernel => ([176, 140, 226], "kernel"),
            Hue::Memory => ([236, 150, 220], "kind of memory"),
            Hue::Waiting => ([120, 214, 224], "waiting"),
            Hue::Data => ([150, 200, 160], "data"),
            Hue::Unknown => ([168, 168, 168], "unknown"),
            Hue::Neutral => ([222, 218, 208], ""),
            Hue::Grew => ([240, 96, 80], "grew"),
            Hue::New => ([232, 108, 200], "new"),
            Hue::Shrank => ([84, 152, 236], "shrank"),
            Hue::Vanished => ([72, 200, 184], "vanished"),
            Hue::Unchanged => ([212, 212, 212], "noise"),
        }
    }

    /// Its entry in the legend, which is empty if it has none.
    pub(super) fn legend(&self) -> &str {
        self.meaning().1
    }

    /// Its colour mixed with white, where a `paleness` of 1 gives pure white.
    pub(super) fn colour(&self, paleness: f64) -> Color {
        let [r, g, b] =
            self.meaning().0.map(|value| value + (f64::from(255 - value) * paleness) as u8);
        Color { r, g, b }
    }
}
