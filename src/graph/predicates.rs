//! Translates a [`Condition`] into index predicates, so that the store need not return every asset.

use serde_json::Value;

use super::filter::{members, text};
use super::{Condition, Operator, fields};
use crate::model::AssetType;
use crate::store::{Alternatives, IndexPredicate};
use crate::triage::Criticality;

/// Returns predicates that every asset which meets the condition satisfies, or `None` if the
/// condition cannot narrow a search.
pub(super) fn for_condition(Condition { field, op, value }: &Condition) -> Option<Alternatives> {
    let alternatives = match op {
        Operator::Ne | Operator::Missing => return None,
        Operator::Exists => vec![presence(attribute_path(field)?)],
        _ => members(value)
            .iter()
            .map(|wanted| for_value(field, *op, text(wanted).to_lowercase()))
            .collect::<Option<_>>()?,
    };
    if alternatives.is_empty() || alternatives.iter().any(Vec::is_empty) {
        return None;
    }
    Some(Alternatives(alternatives))
}

fn for_value(field: &str, op: Operator, wanted: String) -> Option<Vec<IndexPredicate>> {
    let is_text = matches!(op, Operator::Eq | Operator::Contains | Operator::Glob);
    Some(match (field, op) {
        ("value", _) if is_text => literal_parts(&wanted, IndexPredicate::InValue),
        ("host", _) if is_text => literal_parts(&wanted, IndexPredicate::InHost),
        ("sources", _) if is_text => literal_parts(&wanted, IndexPredicate::InSources),
        ("tags" | "note", _) if is_text => literal_parts(&wanted, IndexPredicate::InNotes),
        ("criticality", Operator::Eq) if wanted != Criticality::default().as_str() => {
            vec![IndexPredicate::InNotes(wanted)]
        }
        ("status", Operator::Eq) => vec![IndexPredicate::Status(wanted.parse().ok()?)],
        ("first_seen", Operator::Gt | Operator::Gte) => {
            vec![IndexPredicate::FirstSeenSince(
                format!("{}T00:00:00Z", wanted.get(..10)?).parse().ok()?,
            )]
        }
        _ if is_text => in_attribute(attribute_path(field)?, op, wanted),
        _ => presence(attribute_path(field)?),
    })
}

/// Splits a field into the name of an attribute and the path inside it. Returns `None` if the field
/// is not an attribute.
fn attribute_path(field: &str) -> Option<(&str, Option<&str>)> {
    let path = field.trim_start_matches("attributes.");
    let (name, inner) = path
        .split_once('.')
        .map_or((path, None), |(name, inner)| (name, Some(inner)));
    let is_known = AssetType::ALL
        .iter()
        .any(|kind| fields::own(*kind).split_whitespace().any(|own| own == name));
    let is_attribute = is_known || path != field || matches!(name, "seed" | "gone" | "second_hand");
    (is_attribute || name.starts_with("reported_by_")).then_some((name, inner))
}

fn in_attribute(
    path @ (name, inner): (&str, Option<&str>),
    op: Operator,
    wanted: String,
) -> Vec<IndexPredicate> {
    let mut predicates = match (op, wanted.parse()) {
        (Operator::Eq, Ok(Value::Bool(flag))) if inner.is_none() && !RENAMED.contains(&name) => {
            return vec![IndexPredicate::Flag(name.to_owned(), flag)];
        }
        (Operator::Eq, Ok(Value::Array(_) | Value::Object(_)))
        | (Operator::Contains | Operator::Glob, _) => {
            literal_parts(&wanted, IndexPredicate::InAttributes)
        }
        _ => vec![IndexPredicate::Word(wanted)],
    };
    predicates.extend(presence(path));
    predicates
}

/// Returns predicates which say that the attribute exists.
fn presence((name, inner): (&str, Option<&str>)) -> Vec<IndexPredicate> {
    let mut predicates = Vec::new();
    if let Some(inner) = inner {
        predicates.push(IndexPredicate::Word(inner.to_owned()));
    }
    if !RENAMED.contains(&name) {
        predicates.push(IndexPredicate::Word(name.to_owned()));
    }
    predicates
}

/// Returns a predicate for each literal part of `text`. It splits at the stars of a glob, and at
/// JSON punctuation, because a field's JSON may be assembled for the query and not be stored in
/// that form.
fn literal_parts(text: &str, predicate: fn(String) -> IndexPredicate) -> Vec<IndexPredicate> {
    text.split(['*', '"', '{', '}'])
        .filter(|part| !part.is_empty())
        .map(|part| predicate(part.to_owned()))
        .collect()
}

/// These fields are stored under another name by some types of asset.
const RENAMED: [&str; 3] = ["status_code", "technologies", "versions"];

#[cfg(test)]
mod tests {
    use crate::model::RunId;
    use crate::store::{ReadTx, WriteTx};
    use serde_json::json;

    use super::*;
    use crate::graph::ledger::ChangeReason;
    use crate::graph::{Edit, Selection, amend_version, field};
    use crate::model::{AssetKey, Observations};
    use crate::settings::Config;
    use crate::store::{DEFAULT_ORG, Node, NodeFilter, Project, Search, Store, VersionView};

    #[tokio::test]
    async fn an_indexed_search_finds_the_same_assets_as_a_full_scan() {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(&Config {
            home: home.path().to_owned(),
            ..Config::default()
        })
        .await
        .unwrap();
        let (mut tx, mut project) = (
            store.begin_write().await.unwrap(),
            Project::new(DEFAULT_ORG, "acme"),
        );
        tx.create_project(&project).await.unwrap();
        add(&mut tx, &mut project, (0..300).step_by(2), "first").await;
        check(&mut tx, &project).await;
        tx.ensure_bloom_index(&project).await.unwrap();
        check(&mut tx, &project).await;
        // Some assets change, some are inserted between the indexed ones, and some after them.
        add(&mut tx, &mut project, (0..400).step_by(3), "second").await;
        check(&mut tx, &project).await;

        let (view, filter) = (VersionView::current(&project), NodeFilter::default());
        let nowhere = Vec::from_iter(for_condition(&Condition::new(
            "title",
            Operator::Eq,
            "no such title",
        )));
        let mut search = Search::begin(&mut tx, &view, &filter, nowhere, None)
            .await
            .unwrap();
        assert!(
            search.next(&mut tx).await.unwrap().is_none(),
            "the index leaves no block to read"
        );

        // This is more than the index has room for.
        add(&mut tx, &mut project, 400..600, "third").await;
        check(&mut tx, &project).await;
    }

    async fn add(
        tx: &mut WriteTx,
        project: &mut Project,
        numbers: impl Iterator<Item = usize>,
        word: &str,
    ) {
        let titles = [
            "Ünïcode ΟΔΟΣ 商店",
            "say \"hi\" \\ 100%_",
            "TRUE",
            "[1]",
            "",
            "ab",
        ];
        let mut batch = Observations::default();
        for n in numbers {
            let (host, address) = (
                format!("h{n}.acme.test"),
                format!("10.0.{}.{}", n / 250, n % 250),
            );
            batch
                .seen(&AssetKey::new(AssetType::Subdomain, &host))
                .set_named("a", [&address])
                .set_named("resolves", n % 50 > 0);
            batch
                .imported(&AssetKey::new(
                    AssetType::Path,
                    format!("https://{host}/Über_{word}"),
                ))
                .set_named("status", 200 + n);
            let service = batch.seen(&AssetKey::new(
                AssetType::Service,
                format!("{address}:22/tcp"),
            ));
            service
                .set_named("product", format!("Daemon.{}", n % 40))
                .set_named("version", format!("1.{n}"))
                .set_named("port", 22);
            let site = batch.seen(&AssetKey::new(AssetType::Url, format!("https://{host}")));
            site.set_named(
                "title",
                titles
                    .get(n % 60)
                    .map_or(format!("{word} shop {n}"), |title| (*title).to_owned()),
            );
            site.set_named(
                "headers",
                json!({ "Server": format!("nginx/{n}"), "x-on": n == 8 }),
            )
            .set_named("status_code", 200 + n);
        }
        tx.add_to_draft(project, &RunId::new(word), batch)
            .await
            .unwrap();
        amend_version(
            &mut Edit {
                tx,
                project,
                run: None,
                routable: &[],
            },
            &RunId::new(word),
            ChangeReason {
                by: "test",
                why: "",
            },
        )
        .await
        .unwrap();
    }

    /// Searches with each operator for the field values of some sample assets, and compares the
    /// results with a full scan.
    async fn check(tx: &mut ReadTx, project: &Project) {
        let view = VersionView::current(project);
        let all = tx
            .nodes(&view, &NodeFilter::default(), None, 10_000)
            .await
            .unwrap();
        let samples = all.iter().filter(|node| {
            ["//h0.", "h3.", "//h2.", "//h4.", "//h8.", "//h61.", ".0.6:"]
                .iter()
                .any(|part| node.asset.key.value.contains(part))
        });
        let (mut case_number, mut matched) = (0, 0);
        for sample in samples {
            let kind = sample.asset.key.kind;
            let inner = [
                "value",
                "host",
                "first_seen",
                "status",
                "second_hand",
                "headers.server",
                "headers.x-on",
                "versions.daemon.6",
            ];
            for name in fields::own(kind).split_whitespace().chain(inner) {
                let found = field(sample, name);
                let Some(whole) = members(&found).first().map(text) else {
                    continue;
                };
                let part: String = whole.chars().skip(1).take(9).collect();
                for (op, value) in [
                    (Operator::Eq, json!([whole.to_uppercase(), "absent"])),
                    (Operator::Contains, json!(part)),
                    (Operator::Glob, json!(format!("*{part}*"))),
                    (Operator::Gte, json!(whole)),
                ] {
                    case_number += 1;
                    let condition = Condition {
                        field: name.to_owned(),
                        op,
                        value,
                    };
                    let is_narrowed = for_condition(&condition).is_some();
                    let (kind, after) = (
                        (case_number % 3 > 0).then_some(kind),
                        (case_number % 5 == 0).then(|| sample.asset.key.clone()),
                    );
                    let sort_key = |key: &AssetKey| (key.kind.as_str(), key.value.clone());
                    let wanted = all.iter().filter(|node| {
                        kind.is_none_or(|kind| kind == node.asset.key.kind)
                            && after
                                .as_ref()
                                .is_none_or(|after| sort_key(&node.asset.key) > sort_key(after))
                            && condition.holds(node)
                    });
                    let wanted = Vec::from_iter(wanted.map(|node| node.id));
                    // A common value, or a condition that the index cannot narrow, is slow to test
                    // and proves little.
                    if !is_narrowed || (wanted.len() > 40 && case_number % 7 > 0) {
                        continue;
                    }
                    let selection = Selection {
                        filter: NodeFilter { kind, host: None },
                        conditions: vec![condition],
                    };
                    let mut found = Vec::new();
                    let gather = |node: Node| {
                        found.push(node.id);
                        false
                    };
                    selection.each(tx, &view, after, gather).await.unwrap();
                    assert_eq!(found, wanted, "{selection:?}");
                    matched += usize::from(!found.is_empty());
                }
            }
        }
        assert!(matched > 50, "{matched}");
    }
}
