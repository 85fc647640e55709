//! What differs between OCaml's versions. To add one, extend the last entry of [`VERSIONS`] or
//! append an entry. Offsets are in bytes.

use super::fibers::FiberLayout;

/// A major and a minor version number.
pub(crate) type Release = (u8, u8);

/// A layout of descriptors and debug records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A descriptor points to a linked list of locations.
    Linked,
    /// Descriptors have allocation sizes, and locations have function names.
    Named,
    /// As `Named`, but a location can span lines.
    Multiline,
}

/// The layouts that a run of releases has in common.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Version {
    first: Release,
    last: Release,
    pub(crate) format: Format,
    /// The distance to the end of `caml_start_program`'s C frame, on amd64 and on arm64. It counts
    /// from the stack pointer at the entry marker, or with fibers, from the `c_stack_link`.
    pub(crate) entry_frame: (i64, i64),
    /// Without fibers, OCaml frames are on the system stack, between the C frames.
    pub(crate) fibers: Option<FiberLayout>,
    /// The recorder writes to one of these fields, so they are given only where they were checked.
    pub(crate) young: Option<YoungFields>,
}

/// The offsets in `Caml_state` of the minor heap's fields.
#[derive(Clone, Copy, Debug)]
pub(crate) struct YoungFields {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) trigger: u64,
    /// The number of minor collections, unless a global variable holds that.
    pub(crate) collections: Option<u64>,
}

/// So many words at the start of `Caml_state` hold the minor heap's pointers in every version.
pub const STATE_WORDS: usize = 10;
/// OCaml 4 touches the stack this far below the stack pointer before it calls C.
pub const STACK_PROBE_BYTES: u64 = 32 << 10;
/// The magic number of the first plugins in [`Format::Multiline`]. A plugin holds no release number.
pub(crate) const MULTILINE_PLUGIN_MAGIC: &[u8] = b"Caml1999D034";

const VERSIONS: [Version; 6] = [V4_04, V4_11, V4_12, V5_0, V5_1, V5_2];

const V4_04: Version = Version {
    first: (4, 4),
    last: (4, 10),
    format: Format::Linked,
    entry_frame: (112, 208),
    fibers: None,
    young: None,
};

const V4_11: Version = Version { first: (4, 11), last: (4, 11), format: Format::Named, ..V4_04 };

const V4_12: Version = Version {
    first: (4, 12),
    last: (4, 14),
    young: Some(YoungFields { start: 48, end: 56, trigger: 72, collections: Some(320) }),
    ..V4_11
};

const V5_0: Version = Version {
    first: (5, 0),
    last: (5, 0),
    fibers: Some(FiberLayout { current_stack: 32, c_stack: 56, ..FIBERS }),
    ..V5_1
};

const V5_1: Version = Version {
    first: (5, 1),
    last: (5, 1),
    format: Format::Named,
    entry_frame: (80, 192),
    fibers: Some(FIBERS),
    young: None,
};

const V5_2: Version = Version {
    first: (5, 2),
    last: (5, 5),
    format: Format::Multiline,
    young: Some(YoungFields { start: 16, end: 24, trigger: 32, collections: None }),
    ..V5_1
};

const FIBERS: FiberLayout = FiberLayout {
    current_stack: 40,
    c_stack: 64,
    handler: 16,
    parent: 24,
    marker_link: 16,
    marker_frame: 32,
};

impl Version {
    pub(crate) const NEWEST: Version = VERSIONS[VERSIONS.len() - 1];

    pub(crate) fn known(release: Release) -> Option<Version> {
        VERSIONS.into_iter().find(|version| (version.first..=version.last).contains(&release))
    }

    /// The layouts of a runtime. If its release is unknown, or at odds with `has_fibers`, we read
    /// it like the newest of its kind, but do not trust that enough to write to its trigger.
    pub(crate) fn of(release: Option<Release>, has_fibers: bool) -> Version {
        let is_alike = |version: &Version| version.fibers.is_some() == has_fibers;
        let newest = VERSIONS.into_iter().rfind(is_alike).unwrap_or(Version::NEWEST);
        let known = release.and_then(Version::known).filter(is_alike);
        known.unwrap_or(Version { young: None, ..newest })
    }

    pub(crate) fn is_known_major(major: u8) -> bool {
        (VERSIONS[0].first.0..=Version::NEWEST.last.0).contains(&major)
    }
}

impl Format {
    /// The releases that write it, such as `4.11 to 5.1`.
    pub fn versions(self) -> String {
        releases(|version| version.format == self)
    }
}

/// The first and last release among the chosen versions, as text.
pub(crate) fn releases(is_chosen: impl Fn(&Version) -> bool) -> String {
    let first = VERSIONS.into_iter().find(&is_chosen).map(|version| version.first);
    let last = VERSIONS.into_iter().rfind(&is_chosen).map(|version| version.last);
    let name = |(major, minor): Release| match major {
        4 => format!("4.{minor:02}"),
        _ => format!("{major}.{minor}"),
    };
    first.into_iter().chain(last).map(name).collect::<Vec<String>>().join(" to ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_in_order_and_its_fields_are_among_the_words_that_are_read() {
        assert!(VERSIONS.iter().flat_map(|version| [version.first, version.last]).is_sorted());
        for young in VERSIONS.iter().filter_map(|version| version.young) {
            assert!(young.start.max(young.end).max(young.trigger) < 8 * STATE_WORDS as u64);
        }
        assert_eq!(Format::Linked.versions(), "4.04 to 4.10");
        assert_eq!(Format::Named.versions(), "4.11 to 5.1");
    }

    #[test]
    fn an_unknown_release_is_read_like_the_newest_but_its_trigger_is_left_alone() {
        for release in [Some((5, 99)), Some((4, 14)), None] {
            let version = Version::of(release, true);
            assert_eq!(version.fibers, Version::NEWEST.fibers);
            assert!(version.young.is_none());
        }
        assert!(Version::of(None, false).fibers.is_none());
        assert!(Version::of(Some((4, 14)), false).young.is_some());
    }
}
