//! The report for people.

use std::io::{self, Write};

use profile::Profile;

use crate::text::{amount, count, origin, percent, printable};

/// Longer names push their own row's last column out, and not everyone's.
const MAX_NAME_WIDTH: usize = 60;

/// Writes the first `limit` rows as aligned text.
pub fn write_text(profile: &Profile, limit: usize, out: &mut dyn Write) -> io::Result<()> {
    let total = profile.total_weight();
    let mut rows = super::rows(profile);
    rows.truncate(limit);
    let width =
        rows.iter().map(|row| row.name.chars().count()).max().unwrap_or(0).min(MAX_NAME_WIDTH);
    let (event, samples) = (printable(&profile.event.name), count(profile.sample_count()));
    writeln!(out, "{event}: {} in {samples} samples\n", amount(total, profile.event.unit))?;
    writeln!(out, "exclusive inclusive estimated  {:width$}  source", "function")?;
    for row in rows {
        let [exclusive, inclusive] =
            [row.cost.exclusive, row.cost.inclusive].map(|part| percent(part, total));
        let estimated = if row.cost.estimated > 0 {
            format!("{:.2}%", percent(row.cost.estimated, total))
        } else {
            "-".into()
        };
        let line = format!(
            "{exclusive:8.2}% {inclusive:8.2}% {estimated:>9}  {:width$}  {}",
            row.name,
            origin(row.function)
        );
        writeln!(out, "{}", printable(line.trim_end()))?;
    }
    Ok(())
}
