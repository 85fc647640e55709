//! What a symbol says on its own, without the binary.

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use symbolic_common::{Language, Name, NameMangling};
use symbolic_demangle::{Demangle, DemangleOptions};

use super::parts::{Item, SymbolName, unit_path};
use crate::runtime::names::{PROGRAM, PROGRAM_LABELS};

/// Longer symbols are shown as they are: demanglers recurse.
const MAX_MANGLED_LENGTH: usize = 4096;

impl SymbolName {
    /// Reads `camlStdlib__List__map_482`, `camlStdlib__List.map_333`, `camlStdlib__List$map_333`,
    /// or perf's demangled `Stdlib.List.map_333`.
    pub fn parse(symbol: &str) -> Option<SymbolName> {
        if let Some(items) = symbol.strip_prefix("_Caml") {
            return super::oxcaml::parse(items);
        }
        // macOS puts an underscore before every symbol.
        let mangled = symbol.strip_prefix("caml").or_else(|| symbol.strip_prefix("_caml"));
        let (modules, rest) = split_unit(mangled.unwrap_or(symbol), mangled.is_some())?;
        if mangled.is_none() && !symbol.contains(['.', '$']) {
            return None;
        }
        let (item, stamp) = match rest {
            "entry" => (Item::TopLevel, 0),
            "code_begin" => (Item::First, 0),
            _ => {
                // OxCaml ends a symbol with `_N_STAMP_code`.
                let is_number = |text: &str| text.parse::<u64>().is_ok();
                let oxcaml = rest.strip_suffix("_code").and_then(|rest| rest.rsplit_once('_'));
                let (name, stamp) = match oxcaml {
                    Some((name, stamp)) => (
                        name.rsplit_once('_')
                            .filter(|(_, n)| is_number(n))
                            .map_or(name, |(name, _)| name),
                        stamp,
                    ),
                    None => rest.rsplit_once('_')?,
                };
                let stamp = stamp.parse().ok().filter(|_| !stamp.starts_with('+'))?;
                let name = if mangled.is_some() { unescape(name) } else { name.into() };
                (Item::of(&name)?, stamp)
            }
        };
        Some(SymbolName { unit: unit_path(modules), item, stamp })
    }
}

/// Splits a symbol into the parts of its unit's name, and the rest.
///
/// Where `__` is the only separator, it can be inside a function's name too. A part then counts as
/// the unit's only if it or a later one is capitalised, or it is one of the known exceptions.
fn split_unit(symbol: &str, is_mangled: bool) -> Option<(Vec<&str>, &str)> {
    let (mut parts, mut rest, mut unit) = (Vec::new(), symbol, None);
    symbol.chars().next().filter(|first| first.is_uppercase())?;
    let mut has_passed_unit = false;
    while let Some((part, separator, after)) = split_part(rest) {
        // Before OCaml 4.13 the standard library's units were in lower case, as `Stdlib__list`.
        let is_exception = parts == ["Stdlib"] && part.starts_with(char::is_lowercase)
            || parts == ["Dune"] && part == "exe";
        let ends_unit = separator != "__" && (is_mangled || separator == "$");
        if ends_unit && !has_passed_unit
            || part.starts_with(char::is_uppercase)
            || is_exception
            || ["entry", "code_begin"].contains(&after)
        {
            unit = Some((parts.len() + 1, after));
        }
        has_passed_unit |= ends_unit;
        parts.push(part);
        rest = after;
    }
    let (count, rest) = unit?;
    parts.truncate(count);
    Some((parts, rest))
}

/// The first part of a symbol, the separator after it, and the rest.
fn split_part(text: &str) -> Option<(&str, &str, &str)> {
    let is_name = |c: char| c.is_alphanumeric() || c == '_' || c == '\'';
    let name = &text[..text.find(|c| !is_name(c)).unwrap_or(text.len())];
    let (part, rest) = text.split_at(double_underscore(name).unwrap_or(name.len()));
    let separator = ["__", ".", "$"].into_iter().find(|separator| rest.starts_with(separator))?;
    let after = &rest[separator.len()..];
    // `$` also starts the escape of an operator's character, or of one in UTF-8.
    let is_escape = match after.as_bytes() {
        [b'0'..=b'9', ..] => true,
        [b'c'..=b'f', second, third, ..] if second.is_ascii_hexdigit() => {
            *third == b'$' || !part.starts_with(char::is_uppercase)
        }
        _ => false,
    };
    (separator != "$" || !is_escape).then_some((part, separator, after))
}

/// `Dune__exe__Main.run` as the programmer wrote it: `Main.run`.
pub(super) fn definition_path(definition: &[u8]) -> String {
    let definition = crate::bytes::text(definition);
    let (unit, rest) = definition.split_at(definition.find('.').unwrap_or(definition.len()));
    if unit.starts_with(|first: char| first.is_ascii_uppercase())
        && double_underscore(unit).is_none()
    {
        return definition.into_owned();
    }
    unit_path(unit.split("__").collect()) + rest
}

fn double_underscore(text: &str) -> Option<usize> {
    text.as_bytes().windows(2).position(|pair| pair == b"__")
}

/// Turns each `$xx` back into its byte. Where `$` is the separator, an escape is `$$xx`.
fn unescape(text: &str) -> Cow<'_, str> {
    if !text.contains('$') {
        return text.into();
    }
    let text = text.replace("$$", "$");
    let mut parts = text.split('$');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        match part.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => bytes.extend([byte].iter().chain(&part.as_bytes()[2..])),
            None => bytes.extend(b"$".iter().chain(part.as_bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned().into()
}

/// The name of a C, C++ or Rust function, without argument types and symbol versions.
pub(super) fn native_name(symbol: &str) -> String {
    if PROGRAM_LABELS.contains(&symbol) {
        return PROGRAM.into();
    }
    let symbol = symbol.split_once("@@").map_or(symbol, |(name, _)| name);
    let symbol = symbol.split_once("@GLIBC").map_or(symbol, |(name, _)| name);
    if symbol.len() > MAX_MANGLED_LENGTH || !(symbol.starts_with("_Z") || symbol.starts_with("_R"))
    {
        return symbol.to_owned();
    }
    let name = Name::new(symbol, NameMangling::Mangled, Language::Unknown);
    name.try_demangle(DemangleOptions::name_only()).into_owned()
}

/// Names for one binary's symbols when the binary is not at hand. Different OCaml functions
/// that would share a name are numbered in the order of their stamps.
pub fn readable_names(symbols: &[&str]) -> Vec<String> {
    let parsed: Vec<Option<SymbolName>> = symbols.iter().map(|s| SymbolName::parse(s)).collect();
    let mut stamps: FxHashMap<String, Vec<u64>> = FxHashMap::default();
    for symbol in parsed.iter().flatten() {
        stamps.entry(symbol.name()).or_default().push(symbol.stamp);
    }
    for stamps in stamps.values_mut() {
        stamps.sort_unstable();
        stamps.dedup();
    }
    let readable = |(symbol, parsed): (&&str, &Option<SymbolName>)| match parsed {
        Some(parsed) => {
            let name = parsed.name();
            let earlier = stamps[&name].partition_point(|&stamp| stamp < parsed.stamp);
            numbered(name, earlier)
        }
        None => native_name(symbol),
    };
    symbols.iter().zip(&parsed).map(readable).collect()
}

/// `name`, or `name#2` if one function of that name comes before it.
pub(super) fn numbered(name: String, earlier: usize) -> String {
    match (earlier, name.strip_suffix(')').filter(|name| name.contains(".(fun"))) {
        (0, _) => name,
        (_, Some(lambda)) => format!("{lambda}#{})", earlier + 1),
        (_, None) => format!("{name}#{}", earlier + 1),
    }
}

/// Whether a profiler could have printed `printed` for the OCaml function with this symbol.
pub fn same_symbol(printed: &str, symbol: &str) -> bool {
    printed == symbol
        || match (SymbolName::parse(printed), SymbolName::parse(symbol)) {
            (Some(SymbolName { item: Item::First, unit, .. }), Some(symbol)) => unit == symbol.unit,
            // perf turns every `__` into a dot, inside function names too.
            (_, Some(_)) => {
                printed
                    == unescape(symbol.strip_prefix("caml").unwrap_or(symbol)).replace("__", ".")
            }
            _ => false,
        }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn symbols_of_every_version_read_as_in_the_source() {
        for (symbol, name) in [
            ("camlList__map_1059", "List.map"),
            ("camlPervasives__$5e_1117", "Pervasives.(^)"),
            ("camlStdlib__list__map_233", "Stdlib.List.map"),
            ("camlStdlib__List__map_482", "Stdlib.List.map"),
            ("camlStdlib__List.map_333", "Stdlib.List.map"),
            ("camlStdlib__output_string_246", "Stdlib.output_string"),
            ("camlStdlib.$40_196", "Stdlib.(@)"),
            ("camlStdlib.$40_dps_863", "Stdlib.(@)"),
            ("camlDune__exe__Main__run_83", "Main.run"),
            ("camlDune__exe__Main__entry", "Main"),
            ("camlMy_lib__Json_util__parse_82", "My_lib.Json_util.parse"),
            ("camlMy_lib__Json_util__fun_152", "My_lib.Json_util.(fun)"),
            ("camlMy_lib____entry", "My_lib"),
            ("camlP.A.f_270", "P.A.f"),
            ("camlEio__core__Cancel.with_cc_270", "Eio.Core.Cancel.with_cc"),
            ("camlEio__core__Cancel__with_cc_270", "Eio.Core.Cancel.with_cc"),
            ("Eio.core.Cancel.with_cc_270", "Eio.Core.Cancel.with_cc"),
            ("camlEio__core.run_1", "Eio.Core.run"),
            ("camlEio__core__entry", "Eio.Core"),
            ("camlEio__core__.entry", "Eio.Core"),
            ("camlT.my__fn_438", "T.my__fn"),
            ("camlMain$run_12", "Main.run"),
            ("_camlMain$default_12", "Main.default"),
            ("camlStdlib__Buffer$add_char_56", "Stdlib.Buffer.add_char"),
            ("camlEio__core$add_1", "Eio.Core.add"),
            ("camlStdlib$$$40_196", "Stdlib.(@)"),
            ("camlT$go$$27_439", "T.go'"),
            ("camlT__go$27_439", "T.go'"),
            ("camlT__caf$c3$a9_1", "T.café"),
            ("camlMain$entry", "Main"),
            ("Stdlib.List$map_34", "Stdlib.List.map"),
            ("camlT.anon_fn$5bt.ml$3a40$2c16$2d$2d168$5d_1038", "T.(fun:40)"),
            ("camlT.go$27_439", "T.go'"),
            ("camlT.$3e$3e$3d_430", "T.(>>=)"),
            ("camlT.let$2a_430", "T.(let*)"),
            ("camlK.$c3$a9t$c3$a9_281", "K.été"),
            ("camlT.add_2_442", "T.add_2"),
            ("camlT__my__fn_438", "T.my__fn"),
            ("camlT___private_12", "T._private"),
            ("camlT.F_542", "T.F"),
            ("camlT.entry_448", "T.entry"),
            ("Dune.exe.Main.run_83", "Main.run"),
            ("Tour.>>=_301", "Tour.(>>=)"),
            ("Tour.code_begin", "Tour.(first function)"),
            ("camlExample.foo_2_7_code", "Example.foo"),
            ("camlExample__fn$5bexample.ml$3a12$2c4$2d$2d9$5d_3_9_code", "Example.(fun:12)"),
            ("_CamlU3FooM3BarF3baz", "Foo.Bar.baz"),
            ("_CamlU3FooF3baz_12_code", "Foo.baz"),
            ("caml_startup.code_begin", "caml_program"),
            ("caml_apply3", "caml_apply3"),
            ("Py_Main_1", "Py_Main_1"),
            ("_ZN3foo3barEi", "foo::bar"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
        ] {
            assert_eq!(readable_names(&[symbol]), [name], "{symbol}");
        }
    }

    #[test]
    fn namesakes_are_numbered_by_stamp() {
        let names = readable_names(&["T.f_9", "T.f_10", "T.fun_8", "T.fun_7", "T.f_9"]);
        assert_eq!(names, ["T.f", "T.f#2", "T.(fun#2)", "T.(fun)", "T.f"]);
    }

    #[test]
    fn perfs_spelling_matches_only_its_own_symbol() {
        assert!(same_symbol("T.my.fn_438", "camlT__my__fn_438"));
        assert!(same_symbol("T.code_begin", "camlT.f_1"));
        assert!(!same_symbol("T.f_2", "camlT.f_1"));
        assert!(!same_symbol("T.f_2", "A.xé_30"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn mangling_is_undone(unit in "[A-Z][a-z0-9]{3}", name in "[g-z](_?[a-z0-9'é]){0,9}", dot: bool, stamp: u16) {
            let escape = |b: u8| if b.is_ascii_alphanumeric() || b == b'_' { (b as char).to_string() } else { format!("${b:02x}") };
            let escaped: String = name.bytes().map(escape).collect();
            let symbol = format!("caml{unit}{}{escaped}_{stamp}", if dot { "." } else { "__" });
            prop_assert_eq!(readable_names(&[&symbol]), [format!("{unit}.{name}")]);
        }

        #[test]
        fn any_symbol_gets_a_name(symbol in "(caml|_Z|_R|_CamlU)?([A-Zé]|__|\\.|\\$|_[0-9]|[a-f0-9]|entry|fun){1,12}") {
            prop_assert!(!readable_names(&[&symbol])[0].is_empty());
            prop_assert!(same_symbol(&symbol, &symbol));
        }
    }
}
