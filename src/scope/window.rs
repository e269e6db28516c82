//! The scan window: the days and hours in which a project may be scanned.

use std::fmt;
use std::str::FromStr;

use jiff::civil::Time;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::model::text::quoted;

/// A weekly scan window, such as `Mon-Fri 22:00-06:00 Europe/Berlin`. The days are optional. A
/// window that spans midnight belongs to the day on which it opens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// Whether the window opens on each weekday, starting with Monday.
    days: [bool; 7],
    opens: Time,
    closes: Time,
    zone: TimeZone,
}

impl Window {
    pub fn is_open(&self, at: Timestamp) -> bool {
        let local = self.zone.to_datetime(at);
        let opens_on = |day: jiff::civil::Weekday| {
            self.days
                .get(day.to_monday_zero_offset().unsigned_abs() as usize)
                == Some(&true)
        };
        let (today, time) = (local.weekday(), local.time());
        if self.opens < self.closes {
            return opens_on(today) && (self.opens..self.closes).contains(&time);
        }
        (opens_on(today) && time >= self.opens)
            || (opens_on(today.previous()) && time < self.closes)
    }

    /// Returns the first whole minute after `at` in which the window is open.
    pub fn next_opening(&self, at: Timestamp) -> Option<Timestamp> {
        let minute = Timestamp::from_second(at.as_second() / 60 * 60).ok()?;
        (1..=15 * 24 * 60)
            .filter_map(|n| minute.checked_add(SignedDuration::from_mins(n)).ok())
            .find(|at| self.is_open(*at))
    }
}

impl FromStr for Window {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let error = |what: &str| {
            format!(
                "{} {what}; write a window as `Mon-Fri 09:00-17:00 Europe/Berlin`",
                quoted(text)
            )
        };
        let joined = text.replace('–', "-").replace(" - ", "-");
        let mut words: Vec<&str> = joined.split_whitespace().collect();
        let zone = words
            .pop()
            .and_then(|name| TimeZone::get(name).ok())
            .ok_or_else(|| error("does not end in a known time zone"))?;
        let hours = words
            .pop()
            .and_then(|hours| hours.split_once('-'))
            .and_then(|(opens, closes)| Some((parse_time(opens)?, parse_time(closes)?)));
        let (opens, closes) = hours.ok_or_else(|| error("has no valid hours"))?;
        let mut days = [words.is_empty(); 7];
        for span in words
            .iter()
            .flat_map(|word| word.split(','))
            .filter(|span| !span.is_empty())
        {
            let (first, last) = span.split_once('-').unwrap_or((span, span));
            let (first, last) = parse_day(first)
                .zip(parse_day(last))
                .ok_or_else(|| error("has an unknown day"))?;
            for (index, open) in days.iter_mut().enumerate() {
                // The arithmetic is modulo 7 so that a span such as `Fri-Mon` wraps around.
                *open |= (index + 7 - first) % 7 <= (last + 7 - first) % 7;
            }
        }
        if !days.contains(&true) {
            return Err(error("names no day"));
        }
        Ok(Self {
            days,
            opens,
            closes,
            zone,
        })
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.days.contains(&false) {
            let open = DAYS
                .iter()
                .zip(self.days)
                .filter(|(_, open)| *open)
                .filter_map(|(day, _)| day.get(..3));
            write!(f, "{} ", open.collect::<Vec<_>>().join(","))?;
        }
        let (opens, closes) = (self.opens.strftime("%H:%M"), self.closes.strftime("%H:%M"));
        write!(
            f,
            "{opens}-{closes} {}",
            self.zone.iana_name().unwrap_or("UTC")
        )
    }
}

crate::model::stored_as_text!(Window);

fn parse_time(text: &str) -> Option<Time> {
    match text.split_once(':').unwrap_or((text, "0")) {
        ("24", "00" | "0") => Some(Time::midnight()),
        (hour, minute) => Time::new(hour.parse().ok()?, minute.parse().ok()?, 0, 0).ok(),
    }
}

fn parse_day(text: &str) -> Option<usize> {
    DAYS.iter()
        .position(|day| text.len() >= 2 && day.to_lowercase().starts_with(&text.to_lowercase()))
}

const DAYS: [&str; 7] = [
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
];

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn open(window: &str, at: &str) -> bool {
        window
            .parse::<Window>()
            .unwrap()
            .is_open(at.parse().unwrap())
    }

    #[test]
    fn hours_are_local_and_follow_summer_time() {
        assert!(open(
            "mon-fri 9:00 - 17:00 Europe/Berlin",
            "2026-07-01T07:30Z"
        ));
        assert!(!open(
            "Mon-Fri 09:00-17:00 Europe/Berlin",
            "2026-01-07T07:30Z"
        ));
        assert!(!open(
            "Mon-Fri 09:00-17:00 Europe/Berlin",
            "2026-07-04T10:00Z"
        ));
    }

    #[test]
    fn a_night_belongs_to_the_day_on_which_it_begins() {
        assert!(open("Fri 22:00-06:00 UTC", "2026-07-04T05:59Z"));
        assert!(!open("Fri 22:00-06:00 UTC", "2026-07-03T05:00Z"));
        assert!(open("Sat-Sun 00:00-24:00 UTC", "2026-07-05T23:59Z"));
        assert!(!open("Sat-Sun 00:00-24:00 UTC", "2026-07-06T00:00Z"));
    }

    #[test]
    fn the_next_opening_is_found() {
        let window: Window = "Mon 09:00-10:00 UTC".parse().unwrap();
        assert_eq!(
            window.next_opening("2026-07-01T12:00:30Z".parse().unwrap()),
            "2026-07-06T09:00Z".parse().ok()
        );
    }

    #[test]
    fn a_window_without_a_zone_is_refused() {
        assert!(
            "09:00-17:00"
                .parse::<Window>()
                .unwrap_err()
                .contains("time zone")
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_parses_reads_back_the_same(text in "((Mon|sat|Thu)[-, ]){0,3} [0-2]?[0-9](:[0-6]0)?-[0-2][0-9]:00 (UTC|Asia/Tokyo)") {
            if let Ok(window) = text.parse::<Window>() {
                prop_assert_eq!(window.to_string().parse(), Ok(window));
            }
        }
    }
}
