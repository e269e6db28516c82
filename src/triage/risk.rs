//! The risk score, and the order in which findings deserve attention.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Severity, vocabulary};

vocabulary! {
    /// How much an asset matters to its owner.
    #[derive(Default)]
    pub enum Criticality { Low, #[default] Normal, High, Critical }
}

vocabulary! {
    /// Where a risk's base came from.
    pub enum Basis { Cvss, Severity }
}

/// The inputs of a risk score.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RiskFactors {
    pub severity: Severity,
    pub cvss: Option<f64>,
    pub internet_facing: bool,
    pub criticality: Criticality,
    /// A correction by a person or an agent, which is clamped to between -10 and 10.
    pub adjustment: f64,
}

/// A risk score with its terms, each to one decimal.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Risk {
    /// base + exposure + criticality + adjustment, held within 0 to 10.
    pub score: f64,
    /// The CVSS score, or the severity's default.
    pub base: f64,
    pub basis: Basis,
    /// 1 for an asset that faces the internet.
    pub exposure: f64,
    /// From -1 for an asset of low criticality to 1.5 for a critical one.
    pub criticality: f64,
    /// Set by a person or an agent.
    pub adjustment: f64,
}

/// A sort key for findings, where greater is more urgent. It orders by risk score, then by known
/// exploitation, then by EPSS. It is one integer so that SQL can sort by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Priority(pub i64);

impl Criticality {
    /// Returns what this criticality adds to a risk score.
    pub fn bonus(self) -> f64 {
        match self {
            Self::Low => -1.0,
            Self::Normal => 0.0,
            Self::High => 1.0,
            Self::Critical => 1.5,
        }
    }
}

impl Risk {
    pub fn of(factors: RiskFactors) -> Self {
        let (base, basis) = match factors.cvss.filter(|cvss| (0.0..=10.0).contains(cvss)) {
            Some(cvss) => (to_tenth(cvss), Basis::Cvss),
            None => (factors.severity.base_score(), Basis::Severity),
        };
        let exposure = if factors.internet_facing { 1.0 } else { 0.0 };
        let criticality = factors.criticality.bonus();
        let adjustment = to_tenth(factors.adjustment.clamp(-MAX_ADJUSTMENT, MAX_ADJUSTMENT));
        let score = to_tenth((base + exposure + criticality + adjustment).clamp(0.0, 10.0));
        Self {
            score,
            base,
            basis,
            exposure,
            criticality,
            adjustment,
        }
    }
}

impl Priority {
    /// Builds the key. A finding without an EPSS score ranks as if its score were zero.
    pub fn new(score: f64, known_exploited: bool, epss: Option<f64>) -> Self {
        let tenths = (score.clamp(0.0, 10.0) * 10.0).round() as i64;
        let millionths = (epss.unwrap_or_default().clamp(0.0, 1.0) * 1e6).round() as i64;
        Self(tenths * 100_000_000 + i64::from(known_exploited) * 10_000_000 + millionths)
    }
}

/// Rounds to one decimal. Going through an integer turns negative zero and NaN into zero.
fn to_tenth(value: f64) -> f64 {
    f64::from((value * 10.0).round() as i32) / 10.0
}

const MAX_ADJUSTMENT: f64 = 10.0;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PLAIN: RiskFactors = RiskFactors {
        severity: Severity::Medium,
        cvss: None,
        internet_facing: false,
        criticality: Criticality::Normal,
        adjustment: 0.0,
    };

    #[test]
    fn each_term_is_shown() {
        let criticality = Criticality::Critical;
        let risk = Risk::of(RiskFactors {
            cvss: Some(6.1),
            internet_facing: true,
            criticality,
            adjustment: -0.3,
            ..PLAIN
        });
        let terms = serde_json::json!({
            "score": 8.3, "base": 6.1, "basis": "cvss", "exposure": 1.0, "criticality": 1.5, "adjustment": -0.3,
        });
        assert_eq!(serde_json::to_value(risk).unwrap(), terms);
        assert_eq!(
            (Risk::of(PLAIN).score, Risk::of(PLAIN).basis),
            (5.0, Basis::Severity)
        );
        assert_eq!(
            Risk::of(RiskFactors {
                cvss: Some(9.8),
                internet_facing: true,
                ..PLAIN
            })
            .score,
            10.0
        );
    }

    #[test]
    fn kev_then_epss_break_ties_and_no_more() {
        let descending = [
            (7.6, false, None),
            (7.5, true, Some(1.0)),
            (7.5, true, None),
            (7.5, false, Some(1.0)),
            (7.5, false, Some(0.00001)),
            (7.5, false, None),
        ];
        let priorities = descending.map(|(score, kev, epss)| Priority::new(score, kev, epss));
        assert!(priorities.is_sorted_by(|a, b| a > b));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_numbers_give_a_score_from_0_to_10(cvss in prop::option::of(prop::num::f64::ANY), adjustment in prop::num::f64::ANY) {
            let risk = Risk::of(RiskFactors { cvss, adjustment, ..PLAIN });
            prop_assert!((0.0..=10.0).contains(&risk.score));
            prop_assert!((risk.score - (risk.base + risk.adjustment).clamp(0.0, 10.0)).abs() < 1e-9);
        }
    }
}
