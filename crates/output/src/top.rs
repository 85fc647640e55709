//! One screen of the live table.

use std::time::Duration;

use profile::Profile;

use crate::report::{self, Order, Report, Request, Style};
use crate::text::{count, duration, percent};

/// The lines above the table's rows.
const HEAD_LINES: usize = 5;

/// What the user has chosen to see.
#[derive(Clone, Copy, Debug, Default)]
pub struct View {
    /// The rows are in the order of their inclusive cost.
    pub is_inclusive: bool,
    /// Only the user's code has rows.
    pub only_own: bool,
    /// Waiting counts too.
    pub is_wall: bool,
}

/// The last seconds of a process.
pub struct Recent<'a> {
    /// What to call the process.
    pub title: &'a str,
    /// How long those seconds are, and the processor time that was used in them.
    pub times: [Duration; 2],
    /// The profile for the view, or what to say in the place of a table.
    pub profile: Result<&'a Profile, &'a str>,
}

/// At most `height` lines, none of them wider than the style allows.
pub fn screen(recent: &Recent<'_>, view: View, style: Style, height: usize) -> Vec<String> {
    let [elapsed, used] = recent.times;
    let load = percent(used.as_micros() as u64, elapsed.as_micros() as u64);
    let samples = count(recent.profile.map_or(0, Profile::sample_count));
    let choose = |is_second: bool, [first, second]: [&'static str; 2]| match is_second {
        true => (second, first),
        false => (first, second),
    };
    let order = choose(view.is_inclusive, ["exclusive", "inclusive"]);
    let code = choose(view.only_own, ["all code", "own code"]);
    let measure = choose(view.is_wall, ["processor time", "wall time"]);
    let state = format!(
        "last {}: {load:.0}% of a processor | {}, {}, by {} | {samples} samples",
        duration(elapsed),
        measure.0,
        code.0,
        order.0
    );
    let keys = format!("i: by {}   o: {}   w: {}   q: quit", order.1, code.1, measure.1);
    let mut lines = vec![
        style.paint("1", &style.shorten(0, recent.title)),
        style.shorten(0, &state),
        style.paint("2", &style.shorten(0, &keys)),
        String::new(),
    ];
    match recent.profile {
        Ok(profile) => {
            let order = if view.is_inclusive { Order::Inclusive } else { Order::Exclusive };
            let limit = Some(height.saturating_sub(HEAD_LINES));
            let report = Report::new(profile, &Request { order, limit, ..Request::default() });
            lines.extend(report::table_lines(&report, style));
        }
        Err(why) => lines.push(style.shorten(0, why)),
    }
    lines.truncate(height);
    lines
}
