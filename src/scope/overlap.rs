//! Finds entries that have no effect of their own, because an exclusion or a wider entry covers
//! them.

use super::{Entry, Rules};
use crate::model::Host;

/// Returns the exclusion that leaves nothing of `entry` to scan, if there is one.
pub(crate) fn cancelled_by<'a>(entry: &Entry, exclusions: &'a Rules) -> Option<&'a Entry> {
    let hosts = samples(entry);
    let (host, _) = hosts.split_first()?;
    let refusal = match entry {
        Entry::Url { site, prefix } => {
            exclusions.check_location_not_excluded(host, Some(site.port), Some((site, prefix)))
        }
        Entry::Ports { ports, .. } => {
            let mut refusals = ports
                .ports()
                .map(|port| exclusions.check_location_not_excluded(host, Some(port), None));
            let first = refusals.next()?;
            if refusals.any(|refusal| refusal.is_ok()) {
                Ok(())
            } else {
                first
            }
        }
        _ => {
            return exclusions
                .exclusions
                .iter()
                .find(|exclusion| hosts.iter().all(|host| exclusion.excludes(host)));
        }
    };
    let Err(super::Refusal::Excluded(found)) = refusal else {
        return None;
    };
    exclusions
        .exclusions
        .iter()
        .find(|exclusion| **exclusion == found)
}

/// Returns the approved entry under which `entry` is scanned even though it is not approved itself.
pub(crate) fn covered_by<'a>(entry: &Entry, rules: &'a Rules) -> Option<&'a Entry> {
    let hosts = samples(entry);
    let covering = match (entry, hosts.first()?) {
        (Entry::Url { site, prefix }, _) => rules.check_url(site, prefix).ok()?,
        (Entry::Ports { ports, .. }, host) => ports
            .ports()
            .find_map(|port| rules.check_host_port(host, port).ok())?,
        _ => hosts.iter().find_map(|host| {
            rules
                .check_host(host)
                .ok()
                .filter(|entry| entry.includes(host))
        })?,
    };
    Some(covering)
}

/// Returns hosts that represent all of `entry`: its one host, the ends of its range, or two
/// dissimilar names that match its wildcard.
fn samples(entry: &Entry) -> Vec<Host> {
    match (entry, entry.host(), entry.scanned_addresses()) {
        (Entry::Wildcard(pattern), ..) => ["a0q", "z9x"]
            .iter()
            .filter_map(|word| pattern.to_string().replace('*', word).parse().ok())
            .collect(),
        (_, Some(host), _) => vec![host.clone()],
        (_, None, range) => range
            .iter()
            .flat_map(|range| range.ends())
            .map(Host::from)
            .collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scope::{Grant, list};

    fn rules(approved: &str, excluded: &str) -> Rules {
        let mut rules = Rules::default();
        rules.exclusions = list::parse(excluded).unwrap();
        list::parse(approved)
            .unwrap()
            .into_iter()
            .for_each(|entry| {
                rules.approve(Grant {
                    entry,
                    by_operator: true,
                })
            });
        rules
    }

    #[test]
    fn an_entry_is_cancelled_only_if_nothing_of_it_is_left() {
        let cancelled = [
            ("app.acme.test", "*.acme.test"),
            ("*.acme.test", "acme.test"),
            ("api-*.acme.test", "*.acme.test"),
            ("https://acme.test/shop/cart", "/shop"),
            ("acme.test:22", "port:1-1023"),
            ("192.0.2.0/28", "192.0.2.0/24"),
        ];
        for (entry, exclusion) in cancelled {
            let found =
                cancelled_by(&entry.parse().unwrap(), &rules("", exclusion)).map(Entry::to_string);
            assert_eq!(found.as_deref(), Some(exclusion), "{entry}");
        }
        let narrowed = [
            ("acme.test", "*.acme.test"),
            ("*.acme.test", "a*.acme.test pay.acme.test"),
            ("acme.test", "port:22 /admin"),
            ("acme.test:8000-8001", "port:8000"),
            ("192.0.2.0/24", "192.0.2.0/25"),
        ];
        for (entry, exclusions) in narrowed {
            assert_eq!(
                cancelled_by(&entry.parse().unwrap(), &rules("", exclusions)),
                None,
                "{entry}"
            );
        }
    }

    #[test]
    fn a_wider_entry_covers_what_is_not_excluded() {
        let rules = rules(
            "*.acme.test 192.0.2.0/24 https://other.test/shop",
            "pay.acme.test",
        );
        let covered =
            |entry: &str| covered_by(&entry.parse().unwrap(), &rules).map(Entry::to_string);
        for entry in [
            "hr.acme.test",
            "*.dev.acme.test",
            "https://hr.acme.test/a",
            "hr.acme.test:22",
        ] {
            assert_eq!(covered(entry).as_deref(), Some("*.acme.test"), "{entry}");
        }
        assert_eq!(covered("192.0.2.7").as_deref(), Some("192.0.2.0/24"));
        assert_eq!(
            ["pay.acme.test", "acme.test", "other.test"].map(covered),
            [None, None, None]
        );
    }
}
