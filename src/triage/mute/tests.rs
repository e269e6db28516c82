//! Example and property tests of the validation and evaluation of mute rules.

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::*;
use crate::model::{AssetKey, AssetType, FindingStatus, Severity};
use crate::triage::Criticality;

fn now() -> Timestamp {
    "2030-03-11T00:00:00Z".parse().unwrap()
}

fn facts() -> Facts {
    Facts {
        id: "fnd_0123456789abcdef".into(),
        check: "tls_expired".into(),
        title: "The certificate has Expired".into(),
        severity: Severity::Medium,
        host: "dev.acme.test".parse().unwrap(),
        asset: AssetKey::new(AssetType::Url, "https://dev.acme.test:8443".to_owned()),
        port: Some(8443),
        addresses: vec!["192.0.2.7".parse().unwrap(), "2001:db8::7".parse().unwrap()],
        criticality: Criticality::Low,
        tags: vec!["Staging".into(), "eu".into()],
        risk: 5.0,
        cvss: None,
        epss: None,
        kev: None,
        cwes: vec![298],
        cves: Vec::new(),
        unproven: false,
        proven: false,
        first_seen: "2030-03-01T00:00:00Z".parse().unwrap(),
        last_seen: now(),
        status: FindingStatus::New,
        judged: false,
        mute: MuteState::NotMuted,
    }
}

/// Builds a rule from conditions that are written as `field op JSON`.
fn rule(id: &str, conditions: &[&str]) -> Value {
    let condition = |text: &&str| {
        let words: Vec<&str> = text.splitn(3, ' ').collect();
        let value = words
            .get(2)
            .map(|value| serde_json::from_str::<Value>(value).unwrap());
        json!({ "field": words[0], "op": words[1], "value": value })
    };
    json!({ "id": id, "all": conditions.iter().map(condition).collect::<Vec<_>>() })
}

fn document(mode: &str, own: &[Value], any: &[Value]) -> MuteRules {
    serde_json::from_value(json!({ "mode": mode, "kinds": { "tls_expired": { "rules": own }, "*": { "rules": any } } }))
        .unwrap()
}

fn decide(document: &MuteRules, facts: &Facts) -> Decision {
    MuteEvaluator::new(document, MuteTrigger::Request, now()).decide(facts)
}

fn mute(rule: &str) -> Decision {
    Decision::Mute { rule: rule.into() }
}

fn matches(condition: &str) -> bool {
    let document = document("denylist", &[rule("rule01", &[condition])], &[]);
    document.validate().unwrap();
    decide(&document, &facts()) == mute("rule01")
}

const HIT: &str = "port eq 8443";
const MISS: &str = "port eq 22";
const BROKEN: &str = "colour eq 1";

#[test]
fn each_operator_holds_and_fails() {
    let pairs = [
        ("risk lt 5.1", "risk lt 5"),
        ("risk lte 5", "risk lte 4.9"),
        ("risk gt 4.9", "risk gt 5"),
        ("risk gte 5", "risk gte 5.1"),
        ("port between [8000, 8443]", "port between [1, 8442]"),
        (r#"severity lte "MEDIUM""#, r#"severity lt "medium""#),
        (r#"criticality in ["low"]"#, r#"criticality gte "normal""#),
        (
            r#"status not_in ["reopened"]"#,
            r#"asset_type not_in ["ip", "url"]"#,
        ),
        (r#"check eq "TLS_expired""#, r#"check eq "tls""#),
        (r#"check not_eq "tls""#, r#"check not_eq "tls_expired""#),
        (
            r#"title contains "has expired""#,
            r#"title not_contains "EXPIRED""#,
        ),
        (
            r#"title starts_with "the""#,
            r#"title starts_with "expired""#,
        ),
        (r#"asset ends_with ":8443""#, r#"asset ends_with "test""#),
        (
            r#"host glob ["www.*", "*.ACME.test"]"#,
            r#"host glob "acme.test""#,
        ),
        (r#"url not_glob "http://*""#, r#"url not_glob "https://*""#),
        (
            r#"ip in_cidr "192.0.2.0/28""#,
            r#"ip in_cidr ["192.0.2.8"]"#,
        ),
        (
            r#"ip not_in_cidr "10.0.0.0/8""#,
            r#"ip not_in_cidr "2001:db8::/32""#,
        ),
        ("unproven is_false", "unproven is_true"),
        (
            r#"tags contains_any ["staging", "us"]"#,
            r#"tags contains_all ["staging", "us"]"#,
        ),
        (
            r#"cwe contains_all ["CWE-298", 298]"#,
            "cwe not_contains_any [298]",
        ),
        (
            r#"cves not_contains_any ["CVE-2030-0001"]"#,
            r#"cves contains_any ["CVE-2030-0001"]"#,
        ),
        ("cves is_empty", "tags is_empty"),
        (
            r#"first_seen before "2030-03-02""#,
            r#"first_seen before "2030-03-01""#,
        ),
        (
            r#"last_seen after "2030-03-10T23:00:00Z""#,
            r#"first_seen after "2030-03-02""#,
        ),
        (
            "first_seen older_than_days 9",
            "first_seen older_than_days 10",
        ),
        (
            "first_seen newer_than_days 11",
            "first_seen newer_than_days 9",
        ),
        ("cvss missing", "unproven missing"),
    ];
    for (yes, no) in pairs {
        assert!(matches(yes), "{yes}");
        assert!(!matches(no), "{no}");
    }
}

#[test]
fn a_missing_value_fails_even_a_negative_operator() {
    let bare = Facts {
        addresses: Vec::new(),
        asset: AssetKey::new(AssetType::Subdomain, "dev.acme.test".to_owned()),
        ..facts()
    };
    for condition in [
        "cvss lt 4",
        "kev is_false",
        r#"ip not_in_cidr "10.0.0.0/8""#,
        r#"url not_glob "x""#,
    ] {
        assert_eq!(
            decide(
                &document("denylist", &[rule("rule01", &[condition])], &[]),
                &bare
            ),
            Decision::Leave
        );
    }
}

#[test]
fn conditions_are_anded_rules_are_ored_and_a_checks_own_rule_comes_first() {
    let own = [
        rule("rule01", &[HIT, MISS]),
        rule("rule02", &[BROKEN]),
        rule("rule03", &[HIT, HIT]),
    ];
    let mut rules = document(
        "denylist",
        &own,
        &[json!({ "id": "everything", "match_all": true })],
    );
    assert_eq!(decide(&rules, &facts()), mute("rule03"));
    assert_eq!(
        decide(
            &rules,
            &Facts {
                check: "spf_missing".into(),
                ..facts()
            }
        ),
        mute("everything")
    );
    rules.kinds.get_mut("tls_expired").unwrap().rules[2].enabled = false;
    assert_eq!(decide(&rules, &facts()), mute("everything"));
    rules.kinds.get_mut("*").unwrap().enabled = false;
    assert_eq!(decide(&rules, &facts()), Decision::Leave);
}

#[test]
fn an_allowlist_mutes_the_unmatched_unless_it_is_broken_or_empty() {
    let (hit, miss, broken) = (
        [rule("rule01", &[HIT])],
        [rule("rule02", &[MISS])],
        [rule("rule03", &[BROKEN])],
    );
    assert_eq!(
        decide(&document("allowlist", &[], &miss), &facts()),
        mute("allowlist:*")
    );
    assert_eq!(
        decide(&document("allowlist", &miss, &hit), &facts()),
        Decision::Leave
    );
    assert_eq!(
        decide(&document("allowlist", &broken, &miss), &facts()),
        Decision::Leave
    );
    assert_eq!(
        decide(&document("allowlist", &[], &[]), &facts()),
        Decision::Leave
    );
}

#[test]
fn scans_apply_the_rules_only_when_told_to() {
    let rules = MuteRules {
        apply_to_scans: false,
        ..document("denylist", &[rule("rule01", &[HIT])], &[])
    };
    assert_eq!(
        MuteEvaluator::new(&rules, MuteTrigger::Scan, now()).decide(&facts()),
        Decision::Leave
    );
    assert_eq!(decide(&rules, &facts()), mute("rule01"));
}

#[test]
fn a_document_of_an_unknown_version_mutes_nothing() {
    let rules = document("denylist", &[rule("rule01", &[HIT])], &[]);
    assert_eq!(decide(&rules, &facts()), mute("rule01"));
    assert_eq!(
        decide(
            &MuteRules {
                version: 2,
                ..rules
            },
            &facts()
        ),
        Decision::Leave
    );
}

#[test]
fn an_error_names_the_rule_the_field_and_what_is_allowed() {
    let error = |mode: &str, rules: &[Value]| {
        document(mode, &[], rules)
            .validate()
            .unwrap_err()
            .to_string()
    };
    assert_eq!(
        error("denylist", &[rule("rule01", &[r#"host eq "a""#])]),
        "rule `rule01` of kind `*`: field `host` does not take `eq`; it takes glob, not_glob, missing"
    );
    let conditions = [
        (BROKEN.to_owned(), "the fields are check, title"),
        (
            r#"severity in ["grave"]"#.into(),
            "one of info, low, medium, high, critical, not `grave`",
        ),
        ("risk between [7, 4]".into(), "the lower number first"),
        ("risk lt".into(), "needs a value"),
        ("kev is_true false".into(), "needs no value"),
        (
            r#"first_seen before "01/02/2030""#.into(),
            "as in 2030-01-31",
        ),
        (
            format!("host glob {:?}", "a*".repeat(17)),
            "at most 16 stars",
        ),
        (
            format!("title eq {:?}", "a".repeat(257)),
            "1 to 256 characters",
        ),
        (
            format!("cwe contains_any {:?}", [1; 201]),
            "1 to 200 values",
        ),
    ];
    for (condition, expected) in conditions {
        assert!(
            error("denylist", &[rule("rule01", &[&condition])]).contains(expected),
            "{expected}"
        );
    }
    let many = |count: usize, condition: &str| {
        (0..count)
            .map(|n| rule(&format!("rule{n:02}"), &[condition]))
            .collect()
    };
    let documents = [
        (vec![rule("Rule", &[HIT])], "6 to 12 lower-case"),
        (vec![rule("rule01", &[HIT]); 2], "another rule has this id"),
        (vec![rule("rule01", &[])], "1 to 8 conditions"),
        (vec![rule("rule01", &[HIT; 9])], "1 to 8 conditions"),
        (
            vec![json!({ "id": "rule01", "match_all": true })],
            "denylist only",
        ),
        (many(41, HIT), "at most 40"),
        (
            many(40, &format!("tags contains_any {:?}", ["0123456789"; 200])),
            "larger than 64 KiB",
        ),
    ];
    for (rules, expected) in documents {
        assert!(error("allowlist", &rules).contains(expected), "{expected}");
    }
}

#[test]
fn an_edit_of_an_older_revision_is_refused() {
    let first = MuteRules::default()
        .following(&MuteRules::default())
        .unwrap();
    let second = first.clone().following(&first).unwrap();
    assert_eq!(second.revision, Some(2));
    assert_eq!(first.following(&second), None);
}

#[test]
fn the_schema_is_small_flat_and_takes_a_stored_document() {
    let settings = schemars::generate::SchemaSettings::default()
        .with(|settings| settings.inline_subschemas = true);
    let schema = settings
        .into_generator()
        .into_root_schema_for::<MuteRules>()
        .to_value();
    let text = schema.to_string();
    assert!(
        text.len() < 3500
            && !["$ref", "oneOf", "null", "uint"]
                .iter()
                .any(|word| text.contains(word)),
        "{text}"
    );
    let rules = document(
        "denylist",
        &[rule(
            "rule01",
            &[HIT, "cvss missing", "cwe contains_any [1]"],
        )],
        &[],
    );
    assert!(jsonschema::is_valid(
        &schema,
        &serde_json::to_value(rules).unwrap()
    ));
}

fn any_document() -> impl Strategy<Value = MuteRules> {
    let rules = |kind: &'static str| {
        let conditions =
            prop::collection::vec(select(vec![HIT, HIT, HIT, MISS, MISS, BROKEN]), 1..3);
        prop::collection::vec(conditions, 0..3).prop_map(move |rules| {
            rules
                .iter()
                .enumerate()
                .map(|(n, all)| rule(&format!("{kind}rule{n}"), all))
                .collect::<Vec<_>>()
        })
    };
    (
        select(vec!["denylist", "allowlist"]),
        rules("own"),
        rules("any"),
    )
        .prop_map(|(mode, own, any)| document(mode, &own, &any))
}

fn any_facts() -> impl Strategy<Value = Facts> {
    let mutes = vec![
        MuteState::NotMuted,
        MuteState::ByRule("ownrule0".into()),
        MuteState::ByHand,
        MuteState::UnmutedByHand,
    ];
    (
        select(FindingStatus::ALL),
        select(mutes),
        prop::bool::weighted(0.2),
        prop::bool::weighted(0.2),
    )
        .prop_map(|(status, mute, judged, proven)| Facts {
            status,
            mute,
            judged,
            proven,
            ..facts()
        })
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_rule_overrides_a_person_a_verdict_a_proof_or_an_exemption(
        mut rules in any_document(), facts in any_facts(), exempt in prop::bool::weighted(0.2),
    ) {
        rules.exemptions.extend(exempt.then(|| Exemption { key: facts.id.clone(), label: String::new() }));
        let unjudged = [FindingStatus::New, FindingStatus::Reopened, FindingStatus::Fixed].contains(&facts.status);
        let protected = exempt || facts.judged || facts.proven || !unjudged;
        let decision = decide(&rules, &facts);
        match facts.mute {
            MuteState::ByHand | MuteState::UnmutedByHand => prop_assert_eq!(decision, Decision::Leave),
            MuteState::ByRule(_) if protected => prop_assert_eq!(decision, Decision::Release),
            MuteState::NotMuted if protected => prop_assert_eq!(decision, Decision::Leave),
            MuteState::NotMuted => prop_assert_ne!(decision, Decision::Release),
            MuteState::ByRule(rule) => prop_assert_ne!(decision, mute(&rule)),
        }
    }

    #[test]
    fn a_second_evaluation_changes_nothing(rules in any_document(), mut facts in any_facts()) {
        match decide(&rules, &facts) {
            Decision::Mute { rule } => facts.mute = MuteState::ByRule(rule),
            Decision::Release => facts.mute = MuteState::NotMuted,
            Decision::Leave => {}
        }
        prop_assert_eq!(decide(&rules, &facts), Decision::Leave);
    }

    #[test]
    fn breaking_a_rule_never_mutes_more(mut rules in any_document()) {
        let visible = decide(&rules, &facts()) == Decision::Leave;
        if let Some(rule) = rules.kinds.values_mut().flat_map(|kind| &mut kind.rules).next() {
            rule.all[0].op = "resembles".into();
        }
        prop_assert!(!visible || decide(&rules, &facts()) == Decision::Leave);
    }

    #[test]
    fn only_a_valid_condition_can_mute(
        field in select(Field::ALL), op in any::<prop::sample::Index>(), value in prop::collection::vec("[0-9.*/-]{0,4}|low|\\PC{0,5}", 0..3),
    ) {
        let condition = format!("{field} {} {}", op.get(field.operators()), json!(value));
        let rules = document("denylist", &[rule("rule01", &[&condition])], &[]);
        prop_assert!(rules.validate().is_ok() || decide(&rules, &facts()) == Decision::Leave);
    }
}
