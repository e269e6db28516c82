//! Ports as people write them: `22`, `8000-8100`, `80,443,8000-8100`.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use super::text::quoted;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PortRange {
    first: u16,
    last: u16,
}

/// Ranges in the order written, which is the order in which they are tried.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PortList(Vec<PortRange>);

impl PortRange {
    pub fn contains(self, port: u16) -> bool {
        self.ports().contains(&port)
    }

    pub fn ports(self) -> std::ops::RangeInclusive<u16> {
        self.first..=self.last
    }
}

impl PortList {
    /// Returns each port once, in the order written.
    pub fn ports(&self) -> Vec<u16> {
        let mut seen = HashSet::new();
        self.0
            .iter()
            .flat_map(|range| range.ports())
            .filter(|port| seen.insert(*port))
            .collect()
    }
}

impl From<u16> for PortRange {
    fn from(port: u16) -> Self {
        Self {
            first: port,
            last: port,
        }
    }
}

impl FromStr for PortRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        match (first.trim().parse(), last.trim().parse()) {
            (Ok(first), Ok(last)) if 0 < first && first <= last => Ok(Self { first, last }),
            _ => Err(format!(
                "{} is not a port from 1 to 65535, or a rising range of them",
                quoted(text)
            )),
        }
    }
}

impl FromStr for PortList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text
            .split([',', ';', ' ', '\n', '\t'])
            .filter(|part| !part.trim().is_empty());
        let ranges: Vec<PortRange> = parts.map(str::parse).collect::<Result<_, _>>()?;
        if ranges
            .iter()
            .map(|range| range.ports().len())
            .sum::<usize>()
            > 4 * 65_535
        {
            return Err("the list names each port many times over; write each range once".into());
        }
        Ok(Self(ranges))
    }
}

impl fmt::Display for PortRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.first == self.last {
            self.first.fmt(f)
        } else {
            write!(f, "{}-{}", self.first, self.last)
        }
    }
}

impl fmt::Display for PortList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &self
                .0
                .iter()
                .map(PortRange::to_string)
                .collect::<Vec<_>>()
                .join(","),
        )
    }
}

super::stored_as_text!(PortList);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_keeps_its_order_and_drops_repeats() {
        assert_eq!(
            "443, 80-82;81".parse::<PortList>().unwrap().ports(),
            [443, 80, 81, 82]
        );
    }

    #[test]
    fn impossible_ports_are_refused() {
        for text in ["0", "65536", "90-80", "http", "1-"] {
            assert!(text.parse::<PortList>().is_err(), "{text}");
        }
    }
}
