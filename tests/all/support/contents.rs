//! Snapshots of the contents of versions, in a form that tests can compare.

use std::collections::{BTreeSet, HashMap};
use vedette::model::ProjectId;

use serde_json::json;
use vedette::model::{AssetType, Direction, Relation};
use vedette::store::{FindingFilter, NodeFilter, Store, VersionView, ViewSource};

/// Returns a line for each asset, finding and edge of each kept version, oldest version first.
pub(crate) async fn contents(store: &Store, project_id: &ProjectId) -> Vec<BTreeSet<String>> {
    let mut tx = store.begin_read().await.unwrap();
    let project = tx.project(project_id).await.unwrap();
    let versions = tx.versions(project_id).await.unwrap();
    assert_eq!(
        versions.first().map_or(0, |newest| newest.number),
        project.version
    );
    let mut all = Vec::new();
    for version in versions.iter().rev() {
        let view = VersionView {
            project: project.clone(),
            view: ViewSource::Version(version.number),
            with_muted: true,
        };
        let mut nodes = tx
            .nodes(&view, &NodeFilter::default(), None, ALL)
            .await
            .unwrap();
        assert_eq!(
            version.counts.values().sum::<i64>(),
            nodes.len() as i64,
            "the counts of {}",
            version.number
        );
        for held_only in [false, true] {
            let filter = FindingFilter {
                version: version.number,
                held_only,
                ..FindingFilter::default()
            };
            let counted: i64 = tx
                .count_findings(project_id, &filter)
                .await
                .unwrap()
                .iter()
                .map(|row| row.1)
                .sum();
            let listed = tx
                .findings(project_id, &filter, None, ALL)
                .await
                .unwrap()
                .len();
            assert_eq!(counted, listed as i64, "the findings of {}", version.number);
        }
        let findings = NodeFilter {
            kind: Some(AssetType::Finding),
            host: None,
        };
        nodes.extend(tx.nodes(&view, &findings, None, ALL).await.unwrap());
        let values: HashMap<i64, &String> = nodes
            .iter()
            .map(|node| (node.id, &node.asset.key.value))
            .collect();
        let ids: Vec<i64> = values.keys().copied().collect();
        let links = tx
            .links(&view, &ids, Direction::Out, Relation::ALL, ALL)
            .await
            .unwrap();
        let edges = links
            .iter()
            .map(|(from, relation, to)| format!("{} {relation} {}", values[from], values[to]));
        let assets = nodes.iter().map(|node| &node.asset);
        let assets =
            assets.map(|asset| json!([asset.key, asset.status, asset.attributes]).to_string());
        all.push(assets.chain(edges).collect());
    }
    all
}

/// Asserts that two snapshots are equal. A failure shows only the lines that differ.
#[track_caller]
pub(crate) fn assert_same(found: &[BTreeSet<String>], expected: &[BTreeSet<String>]) {
    assert_eq!(found.len(), expected.len(), "the number of versions");
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        let (extra, missing): (Vec<_>, Vec<_>) = (
            found.difference(expected).collect(),
            expected.difference(found).collect(),
        );
        assert!(
            extra.is_empty() && missing.is_empty(),
            "version {index} from the oldest has {extra:#?}, and lacks {missing:#?}"
        );
    }
}

const ALL: usize = 1_000_000;
