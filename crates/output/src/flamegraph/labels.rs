//! Shortening a box's label to what fits. `labels.js` does the same after each zoom.

/// Fewer letters of a name than this say nothing.
const LEAST_LETTERS: usize = 7;
const LETTER_PIXELS: f64 = 7.25;
const PADDING_PIXELS: f64 = 3.0;

/// The letters at which an OCaml function's shorter names start: `List.map` and `map` in
/// `Stdlib.List.map`. A lambda keeps its parent's name, as in `run.(fun:42)`.
pub(super) fn shorter_names(name: &str) -> Vec<usize> {
    let (mut starts, mut depth) = (vec![0], 0);
    let path = name.split(" [").next().unwrap_or(name);
    for (place, (at, letter)) in path.char_indices().enumerate() {
        match letter {
            '(' => depth += 1,
            ')' => depth -= 1,
            '.' if depth == 0 && !path[at..].starts_with(".(fun") => starts.push(place + 1),
            _ => {}
        }
    }
    starts.split_off(starts.len().saturating_sub(2).max(1))
}

/// The longest of the names that fits in a box, or else the start of the shortest if that can be read.
pub(super) fn fitted(label: &str, shorter: &[usize], pixels: f64) -> String {
    let room = ((pixels - PADDING_PIXELS) / LETTER_PIXELS) as usize;
    let length = label.chars().count();
    if let Some(start) = [0].iter().chain(shorter).find(|&start| length - start <= room) {
        return label.chars().skip(*start).collect();
    }
    if room < LEAST_LETTERS {
        return String::new();
    }
    let mark = if label.ends_with('~') { "…~" } else { "…" };
    let start = label.chars().skip(shorter.last().copied().unwrap_or(0));
    start.take(room - mark.chars().count()).chain(mark.chars()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_shortens_to_the_functions_own_name_or_to_nothing() {
        for (name, letters, expected) in [
            ("Stdlib.List.map", 15, "Stdlib.List.map"),
            ("Stdlib.List.map", 14, "List.map"),
            ("Stdlib.List.map", 3, "map"),
            ("Stdlib.List.map", 2, ""),
            ("Main.run.(fun:42)", 12, "run.(fun:42)"),
            ("Main.(+.)", 5, "(+.)"),
            ("Main.interpret~", 8, "interp…~"),
            ("Main.interpret", 6, ""),
        ] {
            let pixels = PADDING_PIXELS + LETTER_PIXELS * (f64::from(letters) + 0.5);
            assert_eq!(fitted(name, &shorter_names(name), pixels), expected);
        }
    }
}
