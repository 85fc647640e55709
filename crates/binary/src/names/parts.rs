//! The parts of an OCaml function's symbol, whichever scheme mangled it.

/// An OCaml function's symbol, taken apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SymbolName {
    /// The compilation unit as the source refers to it: `Stdlib.List`, `Main`.
    pub unit: String,
    pub(super) item: Item,
    pub(super) stamp: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Item {
    /// A function with this name. An operator is in parentheses.
    Named(String),
    /// An anonymous function. Only flambda puts its line into the symbol.
    Lambda {
        line: Option<u32>,
    },
    TopLevel,
    /// `code_begin`, which profilers print for whatever function comes first.
    First,
}

impl SymbolName {
    /// Whether it is the unit's top-level code.
    pub(crate) fn is_top_level(&self) -> bool {
        self.item == Item::TopLevel
    }

    pub(crate) fn is_lambda(&self) -> bool {
        matches!(self.item, Item::Lambda { .. })
    }

    /// Whether the function's own name has what separates the parts of a unit's.
    pub(super) fn has_separator(&self) -> bool {
        matches!(&self.item, Item::Named(name) if name.contains("__"))
    }

    /// Whether the compiler split this function off another of the source.
    pub(super) fn is_copy(&self) -> bool {
        matches!(&self.item, Item::Named(name) if name.ends_with("_inner") || name.ends_with("_dps"))
    }

    /// The best name that the symbol alone gives.
    pub fn name(&self) -> String {
        let unit = &self.unit;
        match &self.item {
            Item::Named(name) => format!("{unit}.{name}"),
            Item::Lambda { line: Some(line) } => format!("{unit}.(fun:{line})"),
            Item::Lambda { line: None } => format!("{unit}.(fun)"),
            Item::TopLevel => unit.clone(),
            Item::First => format!("{unit}.(first function)"),
        }
    }
}

impl Item {
    pub(super) fn of(name: &str) -> Option<Item> {
        let location = ["anon_fn", "anon-fn"].iter().find_map(|prefix| name.strip_prefix(prefix));
        let location =
            location.or_else(|| name.strip_prefix("fn").filter(|rest| rest.starts_with('[')));
        if name == "fun" || location.is_some_and(|rest| rest.is_empty() || rest.starts_with('[')) {
            let line =
                name.rsplit_once(':').and_then(|(_, rest)| rest.split(',').next()?.parse().ok());
            return Some(Item::Lambda { line });
        }
        // The compiler copies a function to fill in optional arguments, and for tail-mod-cons.
        let name = name.strip_suffix("_inner").filter(|name| is_operator(name)).unwrap_or(name);
        let name = name.strip_suffix("_dps").filter(|name| is_operator(name)).unwrap_or(name);
        if name.is_empty() || name.contains([' ', '(']) && !name.starts_with('.') {
            return None;
        }
        Some(Item::Named(if is_operator(name) { format!("({name})") } else { name.to_owned() }))
    }
}

fn is_operator(name: &str) -> bool {
    name.ends_with(|c: char| c.is_ascii_punctuation() && c != '_' && c != '\'')
}

pub(super) fn unit_path(modules: Vec<&str>) -> String {
    let is_dunes = modules.len() > 2 && modules.starts_with(&["Dune", "exe"]);
    let mut path = String::with_capacity(48);
    for module in modules[if is_dunes { 2 } else { 0 }..].iter().filter(|module| !module.is_empty())
    {
        path.extend((!path.is_empty()).then_some('.'));
        let start = path.len();
        path.push_str(module);
        if let Some(initial) = path.get_mut(start..=start) {
            initial.make_ascii_uppercase();
        }
    }
    path
}
