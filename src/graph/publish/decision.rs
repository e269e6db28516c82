//! Decides what becomes of an asset or a finding after a run. It reads nothing but its argument.

use std::net::SocketAddr;

use crate::model::{AssetType, Proof};

/// All that bears on one asset or finding of the current version.
#[derive(Clone, Debug)]
pub(super) struct Case<'a> {
    pub(super) kind: AssetType,
    pub(super) is_seen: bool,
    pub(super) denials: &'a [Proof],
    /// For a name, the resolvers that knew it. For anything else, the servers that showed it, without those that
    /// have closed or that its name no longer leads to. Empty if there are none, or it is not known which.
    pub(super) places: &'a [SocketAddr],
    /// Whether it has been seen through this run's resolvers and tunnels.
    pub(super) is_same_vantage: bool,
    /// Says what was lost, if it belongs to a group of which most went unseen.
    pub(super) mass_loss: Option<&'a str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Decision {
    Keep,
    /// It is carried forward for lack of proof.
    Unconfirmed(String),
    /// It is carried forward although it was denied, until a person accepts its loss.
    Hold(String),
    Remove(Proof),
    Fix(Proof),
}

pub(super) fn decide(case: &Case<'_>) -> Decision {
    if case.is_seen {
        return Decision::Keep;
    }
    let Some(any) = case
        .denials
        .iter()
        .min_by_key(|proof| proof.doubt().is_some())
    else {
        return Decision::Unconfirmed("nothing answered for it".to_owned());
    };
    // A proof that a program asserted names no place, and stands for all of them.
    let denial_at = |place: &SocketAddr| {
        case.denials
            .iter()
            .find(|proof| proof.by().is_none_or(|by| by == *place))
    };
    let proof = if case.places.is_empty() {
        any
    } else if case.kind.is_name() {
        match case
            .places
            .iter()
            .filter_map(denial_at)
            .min_by_key(|proof| proof.doubt().is_some())
        {
            Some(proof) => proof,
            None => {
                return Decision::Hold(
                    "it was denied only by another resolver than the one that knew it".to_owned(),
                );
            }
        }
    } else if let Some(silent) = case.places.iter().find(|place| denial_at(place).is_none()) {
        return Decision::Unconfirmed(format!(
            "{silent} showed it, and gave no answer that clears it"
        ));
    } else {
        case.places
            .iter()
            .filter_map(denial_at)
            .max_by_key(|proof| proof.doubt().is_some())
            .unwrap_or(any)
    };
    match proof
        .doubt()
        .or((!case.is_same_vantage).then_some(OTHER_VANTAGE))
        .or(case.mass_loss)
    {
        Some(cause) => Decision::Hold(cause.to_owned()),
        None if case.kind == AssetType::Finding => Decision::Fix(proof.clone()),
        None => Decision::Remove(proof.clone()),
    }
}

pub(super) const OTHER_VANTAGE: &str =
    "it was seen through other resolvers or another tunnel than this run's";

#[cfg(test)]
#[expect(clippy::disallowed_methods, reason = "the answers are made up")]
mod tests {
    use super::*;

    fn socket(host: u8) -> SocketAddr {
        ([192, 0, 2, host], 80).into()
    }

    fn decided(kind: AssetType, places: &[u8], denials: &[Proof]) -> Decision {
        let places: Vec<SocketAddr> = places.iter().copied().map(socket).collect();
        decide(&Case {
            kind,
            is_seen: false,
            denials,
            places: &places,
            is_same_vantage: true,
            mass_loss: None,
        })
    }

    fn denial(host: u8) -> Proof {
        Proof::from_answer(socket(host), "answered")
    }

    #[test]
    fn a_finding_is_fixed_only_by_every_server_that_showed_it() {
        assert!(matches!(
            decided(AssetType::Finding, &[1], &[denial(2)]),
            Decision::Unconfirmed(_)
        ));
        assert!(matches!(
            decided(AssetType::Finding, &[1, 2], &[denial(2)]),
            Decision::Unconfirmed(_)
        ));
        assert!(matches!(
            decided(AssetType::Finding, &[1, 2], &[denial(1), denial(2)]),
            Decision::Fix(_)
        ));
        assert!(matches!(
            decided(AssetType::Finding, &[], &[]),
            Decision::Unconfirmed(_)
        ));
    }

    #[test]
    fn a_name_is_removed_by_any_resolver_that_knew_it_and_by_no_other() {
        assert_eq!(
            decided(AssetType::Subdomain, &[1, 2], &[denial(2)]),
            Decision::Remove(denial(2))
        );
        assert!(matches!(
            decided(AssetType::Subdomain, &[1], &[denial(2)]),
            Decision::Hold(_)
        ));
    }

    #[test]
    fn a_doubt_counts_only_where_the_denial_is_needed() {
        let denials = [denial(1), denial(2).doubted(Some("it may be a block page"))];
        assert_eq!(
            decided(AssetType::Finding, &[1], &denials),
            Decision::Fix(denial(1))
        );
        assert_eq!(
            decided(AssetType::Finding, &[1, 2], &denials),
            Decision::Hold("it may be a block page".to_owned())
        );
    }
}
