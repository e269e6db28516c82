//! The transitions between a finding's statuses. People and agents give verdicts, but only a
//! passing check makes a finding `fixed`.

use crate::model::FindingStatus::{
    self, AcceptedRisk, Confirmed, FalsePositive, Fixed, New, Reopened, RetestRequired,
};

/// A status change that is not allowed.
#[derive(Clone, Copy, Debug, thiserror::Error, PartialEq, Eq)]
#[error("a finding that is `{from}` cannot become `{to}`; it can become {}", listed(legal_moves(*.from)))]
pub struct IllegalMove {
    pub from: FindingStatus,
    pub to: FindingStatus,
}

/// Returns the status that a finding gets when a person or an agent requests `to`.
///
/// A claimed fix gives `retest_required`. Requesting the current status changes nothing.
pub fn check_move(from: FindingStatus, to: FindingStatus) -> Result<FindingStatus, IllegalMove> {
    if to == from {
        return Ok(from);
    }
    if !legal_moves(from).contains(&to) {
        return Err(IllegalMove { from, to });
    }
    Ok(if to == Fixed { RetestRequired } else { to })
}

/// Returns the statuses that a person or an agent may request.
pub fn legal_moves(from: FindingStatus) -> &'static [FindingStatus] {
    match from {
        New | Reopened => &[Confirmed, FalsePositive],
        Confirmed => &[Fixed, RetestRequired, AcceptedRisk],
        RetestRequired => &[Fixed, Reopened],
        Fixed => &[RetestRequired, Reopened],
        FalsePositive | AcceptedRisk => &[Reopened],
    }
}

/// Returns the status after a scan reports the finding again. A verdict is kept, but a fix, whether
/// verified or claimed, is reopened.
pub fn when_seen_again(status: FindingStatus) -> FindingStatus {
    match status {
        Fixed | RetestRequired => Reopened,
        New | Confirmed | Reopened | FalsePositive | AcceptedRisk => status,
    }
}

/// Returns the status after the finding's check ran and passed. A false positive stays one, because
/// there was nothing to fix.
pub fn when_check_passes(status: FindingStatus) -> FindingStatus {
    match status {
        FalsePositive => FalsePositive,
        New | Confirmed | Reopened | RetestRequired | Fixed | AcceptedRisk => Fixed,
    }
}

fn listed(statuses: &[FindingStatus]) -> String {
    statuses
        .iter()
        .map(|status| format!("`{status}`"))
        .collect::<Vec<_>>()
        .join(" or ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_asserted_fix_waits_for_a_check() {
        let confirmed = check_move(New, Confirmed).unwrap();
        let asserted = check_move(confirmed, Fixed).unwrap();
        assert_eq!(asserted, RetestRequired);
        assert_eq!(when_seen_again(asserted), Reopened);
        assert_eq!(when_check_passes(asserted), Fixed);
        assert_eq!(when_seen_again(Fixed), Reopened);
    }

    #[test]
    fn no_move_makes_a_finding_fixed_or_new() {
        for &from in FindingStatus::ALL {
            for &to in FindingStatus::ALL {
                let result = check_move(from, to).unwrap_or(from);
                assert!(
                    result == from || ![Fixed, New].contains(&result),
                    "{from} to {to}"
                );
            }
        }
    }

    #[test]
    fn an_illegal_move_lists_the_legal_ones() {
        assert_eq!(
            check_move(New, AcceptedRisk).unwrap_err().to_string(),
            "a finding that is `new` cannot become `accepted_risk`; it can become `confirmed` or `false_positive`"
        );
    }

    #[test]
    fn a_verdict_outlives_a_rescan_until_someone_reopens_it() {
        for verdict in [FalsePositive, AcceptedRisk] {
            assert_eq!(when_seen_again(verdict), verdict);
            assert_eq!(check_move(verdict, Reopened), Ok(Reopened));
        }
        assert_eq!(when_check_passes(FalsePositive), FalsePositive);
        assert_eq!(when_check_passes(AcceptedRisk), Fixed);
    }
}
