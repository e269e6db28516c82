//! Parses the arguments that give a time.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};

use super::{Error, Result};
use crate::model::text::quoted;

/// Parses a `since` argument, which is a [`timestamp`] in UTC or a time relative to now.
pub(super) fn since(text: Option<&str>) -> Result<Option<Timestamp>> {
    let Some(text) = text else { return Ok(None) };
    let relative = parse_relative(text, &Timestamp::now().to_zoned_datetime(TimeZone::UTC));
    let invalid = |_| {
        let forms = "2030-01-31, 2030-01-31T09:00:00Z, 7d, 12h, today, yesterday or monday";
        Error::invalid(format!(
            "since: {} is not a time; write {forms}",
            quoted(text)
        ))
    };
    timestamp("since", text, TimeZone::UTC)
        .or_else(|error| relative.ok_or(error))
        .map(Some)
        .map_err(invalid)
}

/// Parses a relative time: a span such as `7d`, or the start of the most recent day of that name.
/// Today's weekday means a week ago.
fn parse_relative(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let text = text.trim().to_lowercase();
    let days_ago = |days: i64| {
        now.checked_sub(Span::new().days(days))
            .ok()?
            .start_of_day()
            .ok()
    };
    let then = match text.as_str() {
        "today" => days_ago(0),
        "yesterday" => days_ago(1),
        _ => match text.trim_start_matches("now").parse::<Span>() {
            Ok(span) => now.checked_sub(span.abs()).ok(),
            Err(_) => (1..=7)
                .filter_map(days_ago)
                .find(|day| day.strftime("%A").to_string().to_lowercase() == text),
        },
    };
    then.map(|then| then.timestamp())
}

/// Parses a timestamp. A date, or a date and time without an offset, is taken to be in `zone`.
pub(super) fn timestamp(field: &str, text: &str, zone: TimeZone) -> Result<Timestamp> {
    let local = || {
        text.trim()
            .parse::<DateTime>()
            .and_then(|local| local.to_zoned_datetime(zone))
            .map(|zoned| zoned.timestamp())
    };
    let invalid = |_| {
        Error::invalid(format!(
            "{field}: {} is not a time; write 2030-01-31 or 2030-01-31T09:00:00Z",
            quoted(text)
        ))
    };
    text.trim().parse().or_else(|_| local()).map_err(invalid)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relative_times_are_parsed() {
        let wednesday = "2030-01-30T15:00:00Z"
            .parse::<Timestamp>()
            .unwrap()
            .to_zoned_datetime(TimeZone::UTC);
        for (text, expected) in [
            ("Monday", "2030-01-28T00:00:00Z"),
            ("wednesday", "2030-01-23T00:00:00Z"),
            ("today", "2030-01-30T00:00:00Z"),
            ("yesterday", "2030-01-29T00:00:00Z"),
            ("7d", "2030-01-23T15:00:00Z"),
            ("now-12h", "2030-01-30T03:00:00Z"),
            ("2 weeks ago", "2030-01-16T15:00:00Z"),
        ] {
            assert_eq!(
                parse_relative(text, &wednesday),
                Some(expected.parse().unwrap()),
                "{text}"
            );
        }
        assert!(
            ["", "7", "soon", "19998y"]
                .iter()
                .all(|text| since(Some(text)).is_err())
        );
    }
}
