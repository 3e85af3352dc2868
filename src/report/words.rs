//! Counts and times in words.

use crate::protocol::{HOUR, MINUTE, Timestamp};

/// Counts by reason, as in "3 stale, 1 avatar".
pub fn by_reason(counts: &std::collections::BTreeMap<String, u64>) -> String {
    let counts: Vec<_> = counts.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
    if counts.is_empty() { "0".into() } else { counts.join(", ") }
}

/// A length of time, to the minute once it is hours.
pub fn span(seconds: Timestamp) -> String {
    let rounded = seconds - if seconds >= HOUR { seconds % MINUTE } else { 0 };
    humantime::format_duration(std::time::Duration::from_secs(rounded.unsigned_abs())).to_string()
}

pub fn ago(time: Timestamp, now: Timestamp) -> String {
    if time < now { format!("{} ago", span(now - time)) } else { "just now".into() }
}

/// A time that is overdue reads as "now".
pub fn ahead(time: Timestamp, now: Timestamp) -> String {
    if time > now { format!("in {}", span(time - now)) } else { "now".into() }
}
