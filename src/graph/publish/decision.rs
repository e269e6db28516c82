//! Decides whether an asset is removed, or a finding is fixed, after a run. The decision is a pure
//! function of its argument.

use std::net::SocketAddr;

use crate::model::{AssetType, Proof};

/// Everything that bears on the decision for one asset or finding of the current version.
#[derive(Clone, Debug)]
pub(super) struct RemovalFacts<'a> {
    pub(super) kind: AssetType,
    pub(super) is_seen: bool,
    /// The responses that say that the asset is absent.
    pub(super) denials: &'a [Proof],
    /// For a name, these are the resolvers that knew it. For anything else, they are the servers
    /// that showed it, except those that have closed or that its name no longer resolves to. The
    /// list is empty if there are none, or if they are not known.
    pub(super) places: &'a [SocketAddr],
    /// Whether the asset has been seen through this run's resolvers and tunnels.
    pub(super) is_same_vantage: bool,
    /// A description of the mass loss, if the asset belongs to a group that mostly went unseen.
    pub(super) mass_loss: Option<&'a str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum RemovalDecision {
    Keep,
    /// The asset is carried forward for lack of proof, for the reason given.
    Unconfirmed(String),
    /// The asset is carried forward although it was denied, until a person accepts its loss.
    Hold(String),
    Remove(Proof),
    Fix(Proof),
}

/// Decides one asset. A name is removed if any resolver that knew it denies it. Anything else must
/// be denied by every server that showed it.
pub(super) fn decide(facts: &RemovalFacts<'_>) -> RemovalDecision {
    if facts.is_seen {
        return RemovalDecision::Keep;
    }
    let is_doubted = |proof: &&Proof| proof.doubt().is_some();
    let Some(strongest) = facts.denials.iter().min_by_key(is_doubted) else {
        return RemovalDecision::Unconfirmed("nothing answered for it".to_owned());
    };
    // A proof that a program asserted names no server, and so counts for all of them.
    let denial_at = |place: &SocketAddr| {
        facts
            .denials
            .iter()
            .find(|proof| proof.by().is_none_or(|by| by == *place))
    };
    let relevant_denials = facts.places.iter().filter_map(denial_at);
    let proof = if facts.places.is_empty() {
        strongest
    } else if facts.kind.is_name() {
        // One denial is enough, so the strongest one decides.
        let Some(proof) = relevant_denials.min_by_key(is_doubted) else {
            return RemovalDecision::Hold(
                "it was denied only by another resolver than the one that knew it".to_owned(),
            );
        };
        proof
    } else if let Some(silent) = facts.places.iter().find(|place| denial_at(place).is_none()) {
        return RemovalDecision::Unconfirmed(format!(
            "{silent} showed it, and gave no answer that clears it"
        ));
    } else {
        // Every denial is needed, so the weakest one decides.
        relevant_denials.max_by_key(is_doubted).unwrap_or(strongest)
    };
    if let Some(doubt) = proof.doubt() {
        return RemovalDecision::Hold(doubt.to_owned());
    }
    if !facts.is_same_vantage {
        return RemovalDecision::Hold(OTHER_VANTAGE.to_owned());
    }
    if let Some(mass_loss) = facts.mass_loss {
        return RemovalDecision::Hold(mass_loss.to_owned());
    }
    if facts.kind == AssetType::Finding {
        RemovalDecision::Fix(proof.clone())
    } else {
        RemovalDecision::Remove(proof.clone())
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

    fn decided(kind: AssetType, places: &[u8], denials: &[Proof]) -> RemovalDecision {
        let places: Vec<SocketAddr> = places.iter().copied().map(socket).collect();
        decide(&RemovalFacts {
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
            RemovalDecision::Unconfirmed(_)
        ));
        assert!(matches!(
            decided(AssetType::Finding, &[1, 2], &[denial(2)]),
            RemovalDecision::Unconfirmed(_)
        ));
        assert!(matches!(
            decided(AssetType::Finding, &[1, 2], &[denial(1), denial(2)]),
            RemovalDecision::Fix(_)
        ));
        assert!(matches!(
            decided(AssetType::Finding, &[], &[]),
            RemovalDecision::Unconfirmed(_)
        ));
    }

    #[test]
    fn a_name_is_removed_by_any_resolver_that_knew_it_and_by_no_other() {
        assert_eq!(
            decided(AssetType::Subdomain, &[1, 2], &[denial(2)]),
            RemovalDecision::Remove(denial(2))
        );
        assert!(matches!(
            decided(AssetType::Subdomain, &[1], &[denial(2)]),
            RemovalDecision::Hold(_)
        ));
    }

    #[test]
    fn a_doubt_counts_only_where_the_denial_is_needed() {
        let denials = [denial(1), denial(2).doubted(Some("it may be a block page"))];
        assert_eq!(
            decided(AssetType::Finding, &[1], &denials),
            RemovalDecision::Fix(denial(1))
        );
        assert_eq!(
            decided(AssetType::Finding, &[1, 2], &denials),
            RemovalDecision::Hold("it may be a block page".to_owned())
        );
    }
}
