//! What the user gives to pick functions: a regular expression, or a name as we print it.

use std::fmt;
use std::str::FromStr;

use regex::Regex;

use crate::{ESTIMATE_SUFFIX, Function, Profile};

/// What pictures and exports put after a name.
const MARKS: [&str; 4] = ["~", ESTIMATE_SUFFIX, "_[i]", "_[k]"];

/// A regular expression, or a printed name.
#[derive(Clone, Debug)]
pub struct NamePattern {
    text: String,
    regex: Result<Regex, regex::Error>,
}

impl FromStr for NamePattern {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<NamePattern, Self::Err> {
        Ok(NamePattern { text: text.into(), regex: Regex::new(text) })
    }
}

impl fmt::Display for NamePattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(out)
    }
}

impl NamePattern {
    /// Why it is no regular expression, if it is none.
    pub fn syntax_error(&self) -> Option<&regex::Error> {
        self.regex.as_ref().err()
    }

    /// Whether it is exactly this text.
    pub(crate) fn is(&self, text: &str) -> bool {
        self.text == text
    }

    /// Whether each function matches, by index. A regular expression may also match the `others` of it.
    pub(crate) fn matches<const N: usize>(
        &self,
        profile: &Profile,
        others: fn(&Function) -> [&str; N],
    ) -> Vec<bool> {
        let name =
            MARKS.iter().fold(&*self.text, |name, mark| name.strip_suffix(mark).unwrap_or(name));
        // A narrow terminal cuts off the start of a name.
        let is_name = |printed: &str| {
            name.strip_prefix('…').map_or(printed == name, |end| printed.ends_with(end))
        };
        let shown = profile.shown_names();
        let labels: Vec<String> = profile.function_ids().map(|id| profile.label(id)).collect();
        let is_named: Vec<bool> = shown
            .iter()
            .zip(&labels)
            .map(|(shown, label)| is_name(shown) || is_name(label))
            .collect();
        // As a regular expression, `[unknown caller]` would match nearly every name.
        let is_in_brackets = name.rfind('[') == Some(0) && name.ends_with(']');
        let is_literal = name.contains('[') && (is_named.contains(&true) || name.contains(" ["))
            || name.contains("+0x")
            || is_in_brackets && !name.contains('-');
        let Some(regex) = self.regex.as_ref().ok().filter(|_| !is_literal) else { return is_named };
        let is_match = |id: crate::FunctionId| {
            let mut others = others(profile.function(id)).into_iter().filter(|it| !it.is_empty());
            is_named[id.index()]
                || regex.is_match(&labels[id.index()])
                || others.any(|other| regex.is_match(other))
        };
        profile.function_ids().map(is_match).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_printed_name_picks_its_function_and_a_regex_still_works() {
        let names = ["M.run", "M.run.(fun:42#2)", "M.( *!)", "[unknown caller]", "[app+0x1f]"];
        let profile = Profile::of(&[(&format!("{};caml_darken;[app+0x2e]", names.join(";")), 1)]);
        let picked = |text: &str| {
            let matches = text.parse::<NamePattern>().unwrap().matches(&profile, |_| []);
            let ids = profile.function_ids().filter(|id| matches[id.index()]);
            ids.map(|id| profile.label(id)).collect::<Vec<String>>()
        };
        names[1..].iter().for_each(|name| assert_eq!(picked(name), [*name]));
        assert_eq!(picked("M.run"), names[..2]);
        assert_eq!(picked("run.[(]"), [names[1]]);
        assert_eq!([picked("M.run.(fun:42#2)~"), picked("…(fun:42#2)")], [[names[1]]; 2]);
        assert_eq!(picked("[major GC app+0x2e]"), ["[app+0x2e]"]);
        assert!(["[app+0x99]", "[kernel]", "[major heap]"].iter().all(|it| picked(it).is_empty()));
        assert_eq!(picked("[A-Z]"), names[..3]);
    }
}
