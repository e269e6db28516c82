//! What may be wrong with an asset. A check is one file, and one line in its family's list.

mod app;
mod check;
mod control;
mod dns;
mod exposure;
mod intrusive;
mod service;
mod subject;
mod tls;
mod web;

use std::sync::LazyLock;

pub use check::{Check, Failure, Run, Verdict};
pub use control::{Control, Look};
pub use subject::{NameSubject, ServiceSubject, SiteSubject, TlsSubject, Visit, ZoneSubject};

/// Every check, by id.
pub fn all() -> &'static [&'static Check] {
    static ALL: LazyLock<Vec<&Check>> = LazyLock::new(|| {
        let families =
            [app::CHECKS, dns::CHECKS, exposure::CHECKS, intrusive::CHECKS, service::CHECKS, tls::CHECKS, web::CHECKS];
        let mut all: Vec<&Check> = families.into_iter().flatten().collect();
        all.sort_by_key(|check| check.id);
        all
    });
    &ALL
}

pub fn named(id: &str) -> Option<&'static Check> {
    all().iter().copied().find(|check| check.id == id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_check_has_its_own_id_and_is_explained() {
        assert!(all().windows(2).all(|pair| pair[0].id != pair[1].id));
        for check in all() {
            assert!(
                [check.title, check.tests, check.traffic, check.remedy].iter().all(|text| !text.is_empty()),
                "{}",
                check.id
            );
            assert!(check.cwe > 0, "{}", check.id);
        }
    }
}
