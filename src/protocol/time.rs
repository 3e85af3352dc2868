//! Times, and their spellings in `Date` headers and `expires` fields.

use chrono::{DateTime, Month, NaiveDate, Weekday};

use super::encoding::{decimal, words};

/// Seconds since 1970-01-01 00:00 UTC.
pub type Timestamp = i64;

/// A minute in seconds.
pub const MINUTE: Timestamp = 60;
/// An hour in seconds.
pub const HOUR: Timestamp = 60 * MINUTE;
/// A day in seconds.
pub const DAY: Timestamp = 24 * HOUR;

pub(super) fn format_date(time: Timestamp) -> String {
    format(time, "%a, %d %b %Y %H:%M:%S +0000")
}

pub(super) fn format_expires(time: Timestamp) -> String {
    format(time, "%Y-%m-%dT%H:%M:%SZ")
}

fn format(time: Timestamp, pattern: &str) -> String {
    DateTime::from_timestamp(time, 0).unwrap_or_default().format(pattern).to_string()
}

/// Reads an RFC 5322 date, or one of the older layouts that servers accept (RFC 850, `asctime`).
///
/// A stock parser is too strict here: a wrong weekday or an unknown zone is no reason to refuse.
pub(super) fn parse_date(text: &str) -> Option<Timestamp> {
    let fields = date_fields(text)?;
    let ([first, second], rest) = fields.split_first_chunk()?;
    let (day, month) = match second.parse::<Month>() {
        Ok(month) => (first, month),
        Err(_) => (second, first.parse().ok()?),
    };

    let (mut year, mut clock, mut zone) = (None, None, "");
    for field in rest.iter().take(3) {
        if clock.is_none() && field.contains([':', '.']) {
            let (time, attached_zone) = field.split_at(field.find(['+', '-']).unwrap_or(field.len()));
            clock = Some(time);
            zone = if attached_zone.is_empty() { zone } else { attached_zone };
        } else if let (None, Some(number)) = (year, decimal(field)) {
            year = Some(number);
        } else {
            zone = field;
        }
    }

    let year = match year? {
        short @ 0..=68 => short + 2000,
        short @ 69..=99 => short + 1900,
        full @ 100..=9999 => full,
        _ => return None,
    };
    let clock: Vec<u32> = clock?.split([':', '.']).map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let (hour, minute, second) = match clock[..] {
        [hour, minute] => (hour, minute, 0),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    let date = NaiveDate::from_ymd_opt(year, month.number_from_month(), day.parse().ok()?)?;
    Some(date.and_hms_opt(hour, minute, second)?.and_utc().timestamp() - zone_offset(zone)?)
}

/// The words of a date, without the weekday and the commas.
fn date_fields(text: &str) -> Option<Vec<&str>> {
    let mut words = words(text);
    let leading = words.next()?.rsplit(',').next()?;
    let is_weekday = leading.is_empty() || (leading.len() == 3 && leading.parse::<Weekday>().is_ok());
    let first = if is_weekday { words.next()? } else { leading };
    Some(
        first
            .splitn(3, '-')
            .chain(words.take(4))
            .map(|word| word.strip_suffix(',').unwrap_or(word))
            .collect(),
    )
}

/// Seconds east of UTC. An unknown zone counts as UTC (RFC 5322 §4.3).
fn zone_offset(zone: &str) -> Option<Timestamp> {
    const NAMED: [(&str, i32); 10] = [
        ("ADT", -300),
        ("AST", -400),
        ("EDT", -400),
        ("EST", -500),
        ("CDT", -500),
        ("CST", -600),
        ("MDT", -600),
        ("MST", -700),
        ("PDT", -700),
        ("PST", -800),
    ];
    let named = || NAMED.iter().find(|(name, _)| name.eq_ignore_ascii_case(zone)).map(|&(_, hhmm)| hhmm);
    let hhmm = Timestamp::from(zone.parse().ok().or_else(named).unwrap_or(0));
    let offset = hhmm / 100 * HOUR + hhmm % 100 * MINUTE;
    (offset.abs() < DAY).then_some(offset)
}

/// Reads `expires` (UN-RFC 0029 §3): RFC 3339 in UTC, or another ISO 8601 spelling that ends in `Z`.
///
/// A fraction of a second rounds up, which keeps comparisons with whole seconds exact.
pub(super) fn parse_expires(text: &str) -> Option<Timestamp> {
    type ToDate = fn(u32) -> Option<NaiveDate>;
    const DATES: [(&str, ToDate); 6] = [
        ("####-##-##", calendar_date),
        ("########", calendar_date),
        ("####-W##-#", week_date),
        ("####W###", week_date),
        ("####-W##", |week| week_date(week * 10 + 1)),
        ("####W##", |week| week_date(week * 10 + 1)),
    ];
    let text = text.strip_suffix('Z')?;
    DATES.iter().find_map(|(shape, to_date)| {
        let (date, rest) = text.split_at_checked(shape.len())?;
        let midnight = to_date(digits_in_shape(date, shape)?)?.and_hms_opt(0, 0, 0)?;
        let clock = rest.strip_prefix(|_separator: char| true)?;
        Some(midnight.and_utc().timestamp() + seconds_into_day(clock)?)
    })
}

fn calendar_date(yyyymmdd: u32) -> Option<NaiveDate> {
    NaiveDate::from_ymd_opt((yyyymmdd / 10_000).try_into().ok()?, yyyymmdd / 100 % 100, yyyymmdd % 100)
}

fn week_date(yyyywwd: u32) -> Option<NaiveDate> {
    let weekday = u8::try_from(yyyywwd % 10).ok()?.checked_sub(1)?.try_into().ok()?;
    NaiveDate::from_isoywd_opt((yyyywwd / 1000).try_into().ok()?, yyyywwd / 10 % 100, weekday)
}

fn seconds_into_day(clock: &str) -> Option<Timestamp> {
    const CLOCKS: [(&str, u32); 5] =
        [("##:##:##", 1), ("######", 1), ("##:##", 100), ("####", 100), ("##", 10_000)];
    let (whole, fraction) = clock.split_once(['.', ',']).unwrap_or((clock, "0"));
    let hhmmss = CLOCKS.iter().find_map(|(shape, scale)| Some(digits_in_shape(whole, shape)? * scale))?;
    let [hour, minute, second] = [hhmmss / 10_000, hhmmss / 100 % 100, hhmmss % 100].map(Timestamp::from);
    let is_valid =
        hour < 24 && minute < 60 && second < 60 && fraction.bytes().all(|byte| byte.is_ascii_digit());
    let has_microseconds = fraction.bytes().take(6).any(|digit| digit != b'0');
    is_valid.then_some(hour * HOUR + minute * MINUTE + second + Timestamp::from(has_microseconds))
}

/// The digits of `text` as one number, if it equals `shape` with a digit for each `#`.
fn digits_in_shape(text: &str, shape: &str) -> Option<u32> {
    if text.len() != shape.len() {
        return None;
    }
    text.chars().zip(shape.chars()).try_fold(0, |number, (found, wanted)| match wanted {
        '#' => Some(number * 10 + found.to_digit(10)?),
        _ => (found == wanted).then_some(number),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOON: Timestamp = 1_793_102_400;

    #[test]
    fn reads_every_layout_of_a_date() {
        assert_eq!(format_date(NOON), "Tue, 27 Oct 2026 12:00:00 +0000");
        for text in [
            "Tue, 27 Oct 2026 12:00:00 +0000",
            "Fri,27 october 26 12:00 XYZ",
            "27 Oct 2026 08:30:00 -0330 (NST)",
            "27 Oct 2026 13.00+0100",
            "Tuesday, 27-Oct-26 07:00:00 EST",
            "Tue Oct 27 12:00:00 2026",
            "Tue Oct 27 05:00:00 PDT 2026",
        ] {
            assert_eq!(parse_date(text), Some(NOON), "{text}");
        }
        for text in ["", "yesterday", "30 Feb 2026 12:00", "27 Oct 2026 12:00 +2400", "27 Oct 2026"] {
            assert_eq!(parse_date(text), None, "{text}");
        }
    }

    #[test]
    fn reads_every_spelling_of_expires() {
        assert_eq!(format_expires(NOON), "2026-10-27T12:00:00Z");
        for text in ["2026-10-27T12:00:00Z", "20261027 12Z", "2026-W44-2T1200Z", "2026-10-27T11:59:59.5Z"] {
            assert_eq!(parse_expires(text), Some(NOON), "{text}");
        }
        for text in ["2026-10-27Z", "2026-10-27T12:00:00+00:00", "2026-10-27T23:59:60Z"] {
            assert_eq!(parse_expires(text), None, "{text}");
        }
    }
}
