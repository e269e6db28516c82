//! The fields of a finding that a mute rule can test, and the operators that each allows.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{AssetKey, AssetType, FindingStatus, Host, Severity, vocabulary};
use crate::triage::Criticality;

/// Everything that mute rules can know about one finding.
#[derive(Clone, Debug, PartialEq)]
pub struct Facts {
    pub id: String,
    pub check: String,
    pub title: String,
    pub severity: Severity,
    pub host: Host,
    pub asset: AssetKey,
    pub port: Option<u16>,
    /// The host's addresses, which is empty if none is known.
    pub addresses: Vec<IpAddr>,
    pub criticality: Criticality,
    pub tags: Vec<String>,
    pub risk: f64,
    pub cvss: Option<f64>,
    pub epss: Option<f64>,
    /// Whether a CVE of the finding is in the KEV catalogue. It is `None` without a CVE or without
    /// the catalogue.
    pub kev: Option<bool>,
    pub cwes: Vec<u32>,
    pub cves: Vec<String>,
    /// Whether the finding rests on a version number alone.
    pub unproven: bool,
    /// Whether someone has shown that it can be exploited, which is more than not being `unproven`.
    pub proven: bool,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    pub status: FindingStatus,
    /// Whether a person or an agent has set its status.
    pub judged: bool,
    pub mute: MuteState,
}

/// Who last muted or unmuted a finding.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MuteState {
    #[default]
    NotMuted,
    /// A rule muted it. This holds the `rule` of that decision.
    ByRule(String),
    /// A person or an agent muted it.
    ByHand,
    /// A person or an agent unmuted it.
    UnmutedByHand,
}

vocabulary! {
    pub enum Field {
        Check, Title, Severity, Status, Host, Url, Ip, Port, AssetType, Asset, Criticality, Tags,
        Risk, Cvss, Epss, Kev, Cwe, Cves, Unproven, FirstSeen, LastSeen,
    }
}

vocabulary! {
    pub enum Operator {
        Lt, Lte, Gt, Gte, Eq, NotEq, Between, In, NotIn, Contains, NotContains, StartsWith, EndsWith, Glob, NotGlob,
        InCidr, NotInCidr, IsTrue, IsFalse, ContainsAny, ContainsAll, NotContainsAny, IsEmpty,
        Before, After, OlderThanDays, NewerThanDays, Missing,
    }
}

/// A field's type. The words of an ordinal or an enum are listed in ascending order.
pub(super) enum FieldType {
    Number,
    Ordinal(Vec<&'static str>),
    Enum(Vec<&'static str>),
    Text,
    /// A host or a URL.
    Location,
    Ip,
    Bool,
    List,
    Date,
}

/// A field's value for one finding. Text is in lower case, and a word of an ordinal or an enum is
/// represented by its index.
pub(super) enum FieldValue {
    Number(f64),
    Text(String),
    Addresses(Vec<IpAddr>),
    Bool(bool),
    List(Vec<String>),
    Date(Timestamp),
}

impl Field {
    pub fn operators(self) -> &'static [Operator] {
        use Operator::*;
        match self.field_type() {
            FieldType::Number => &[Lt, Lte, Gt, Gte, Eq, Between, Missing],
            FieldType::Ordinal(_) => &[In, NotIn, Lt, Lte, Gt, Gte, Missing],
            FieldType::Enum(_) => &[In, NotIn, Missing],
            FieldType::Text => &[
                Eq,
                NotEq,
                Contains,
                NotContains,
                StartsWith,
                EndsWith,
                Glob,
                NotGlob,
                Missing,
            ],
            FieldType::Location => &[Glob, NotGlob, Missing],
            FieldType::Ip => &[InCidr, NotInCidr, Missing],
            FieldType::Bool => &[IsTrue, IsFalse, Missing],
            FieldType::List => &[ContainsAny, ContainsAll, NotContainsAny, IsEmpty, Missing],
            FieldType::Date => &[Before, After, OlderThanDays, NewerThanDays, Missing],
        }
    }

    pub(super) fn field_type(self) -> FieldType {
        match self {
            Self::Port | Self::Risk | Self::Cvss | Self::Epss => FieldType::Number,
            Self::Severity => FieldType::Ordinal(words(Severity::ALL)),
            Self::Criticality => FieldType::Ordinal(words(Criticality::ALL)),
            Self::Status => FieldType::Enum(words(FindingStatus::ALL)),
            Self::AssetType => FieldType::Enum(words(AssetType::ALL)),
            Self::Check | Self::Title | Self::Asset => FieldType::Text,
            Self::Host | Self::Url => FieldType::Location,
            Self::Ip => FieldType::Ip,
            Self::Kev | Self::Unproven => FieldType::Bool,
            Self::Tags | Self::Cwe | Self::Cves => FieldType::List,
            Self::FirstSeen | Self::LastSeen => FieldType::Date,
        }
    }

    /// Returns this field's value for a finding, or `None` if it has none.
    pub(super) fn of(self, facts: &Facts) -> Option<FieldValue> {
        let text = |text: &str| (!text.is_empty()).then(|| FieldValue::Text(text.to_lowercase()));
        let list = |items: &[String]| {
            Some(FieldValue::List(
                items.iter().map(|item| item.to_lowercase()).collect(),
            ))
        };
        let index = |index: u8| Some(FieldValue::Number(index.into()));
        match self {
            Self::Check => text(&facts.check),
            Self::Title => text(&facts.title),
            Self::Severity => index(facts.severity as u8),
            Self::Status => index(facts.status as u8),
            Self::Host => text(&facts.host.to_string()),
            Self::Url => text(&facts.asset.value)
                .filter(|_| matches!(facts.asset.kind, AssetType::Url | AssetType::Path)),
            Self::Ip => match facts.host {
                Host::Address(address) => Some(FieldValue::Addresses(vec![address])),
                Host::Name(_) => (!facts.addresses.is_empty())
                    .then(|| FieldValue::Addresses(facts.addresses.clone())),
            },
            Self::Port => facts.port.map(|port| FieldValue::Number(port.into())),
            Self::AssetType => index(facts.asset.kind as u8),
            Self::Asset => text(&facts.asset.value),
            Self::Criticality => index(facts.criticality as u8),
            Self::Tags => list(&facts.tags),
            Self::Risk => Some(FieldValue::Number(facts.risk)),
            Self::Cvss => facts.cvss.map(FieldValue::Number),
            Self::Epss => facts.epss.map(FieldValue::Number),
            Self::Kev => facts.kev.map(FieldValue::Bool),
            Self::Cwe => Some(FieldValue::List(
                facts.cwes.iter().map(u32::to_string).collect(),
            )),
            Self::Cves => list(&facts.cves),
            Self::Unproven => Some(FieldValue::Bool(facts.unproven)),
            Self::FirstSeen => Some(FieldValue::Date(facts.first_seen)),
            Self::LastSeen => Some(FieldValue::Date(facts.last_seen)),
        }
    }
}

pub(super) fn words<T: Copy + Into<&'static str>>(values: &[T]) -> Vec<&'static str> {
    values.iter().map(|value| (*value).into()).collect()
}
