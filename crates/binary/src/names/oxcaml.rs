//! OxCaml's structured symbols: `_Caml`, then items of a tag, a length and a name.

use super::parts::{Item, SymbolName, unit_path};

/// Reads the items of `_CamlU3FooM3BarF3baz`. Escaped names are left as they stand.
pub(super) fn parse(mut items: &str) -> Option<SymbolName> {
    let mut path: Vec<(char, &str)> = Vec::new();
    while let Some(tag) = items.chars().next().filter(|tag| "UMOFLSPI".contains(*tag)) {
        items = &items[1..];
        // After an inlining mark, the path starts again with the function that was inlined.
        if tag == 'I' {
            path.clear();
            continue;
        }
        let rest = items.strip_prefix('u').unwrap_or(items);
        let (length, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        let name;
        (name, items) = rest.split_at_checked(length.parse().ok()?)?;
        path.push((tag, name));
    }
    let ((_, unit), inner) =
        path.split_first().filter(|((tag, unit), _)| *tag == 'U' && !unit.is_empty())?;
    let scopes = inner.iter().rev().skip(1).rev().filter(|(tag, _)| matches!(tag, 'M' | 'O' | 'F'));
    let unit = scopes
        .fold(unit_path(unit.split("__").collect()), |path, (_, name)| format!("{path}.{name}"));
    let item = match inner.last() {
        None => Item::TopLevel,
        Some(('L' | 'P' | 'S', _)) => Item::Lambda { line: None },
        Some((_, name)) => Item::of(name)?,
    };
    let stamp = items.split('_').filter_map(|part| part.parse().ok()).next_back().unwrap_or(0);
    Some(SymbolName { unit, item, stamp }).filter(|symbol| !symbol.unit.is_empty())
}
