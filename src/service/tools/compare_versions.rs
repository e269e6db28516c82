//! The `compare_versions` tool: lists what differs between two versions of the graph.

use std::ops::ControlFlow;

use super::prelude::*;
use crate::graph::diff::{self, Difference};
use crate::model::VersionId;
use crate::model::{AssetKey, AssetType};
use crate::store::Change;

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "compare_versions",
        title: "Compare versions",
        description: "Call for what differs between two scans; graph_summary has the counts. A \
             name that stopped resolving and a finding that was fixed are `removed`; what could \
             not be checked is not.",
        permission: Permission::Read,
        effect: Effect::Reads,
    };
    Tool::new(metadata, run).quoting("value, host, fields")
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// By default the version before `to`.
    from: Option<i64>,
    /// By default the current version.
    to: Option<i64>,
    #[serde(rename = "type")]
    kind: Option<AssetType>,
    /// Only this change.
    #[schemars(extend("enum" = ["added", "removed", "changed"]))]
    change: Option<Change>,
    #[serde(default)]
    include_muted: bool,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    from: i64,
    to: i64,
    #[serde(flatten)]
    page: Page<Difference>,
}

async fn run(call: Call, input: Input) -> Result<Output> {
    let (mut tx, project) = call.read().await?;
    let cursor = input.paging.cursor::<(i64, i64, AssetKey)>()?;
    let (from, to) = cursor.as_ref().map_or((input.from, input.to), |cursor| {
        (Some(cursor.after.0), Some(cursor.after.1))
    });
    let to = lookup::version(&mut tx, &project, VersionId(to.unwrap_or(project.version)))
        .await?
        .number;
    let before = tx.version_before(project.id(), VersionId(to)).await?;
    let from = lookup::version(&mut tx, &project, from.map_or(before, VersionId))
        .await?
        .number;
    let (mut items, mut matches, limit) = (Vec::new(), 0, input.paging.limit());
    let collect_match = |difference: Difference| {
        if input.kind.is_none_or(|kind| kind == difference.kind)
            && input
                .change
                .is_none_or(|change| change == difference.change)
        {
            matches += 1;
            if items.len() <= limit {
                items.push((difference.clone(), (from, to, difference.key)));
            }
        }
        if cursor.is_some() && items.len() > limit {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    diff::each_difference(
        &mut tx,
        project.id(),
        (VersionId(from), VersionId(to)),
        input.include_muted,
        cursor.as_ref().map(|cursor| &cursor.after.2),
        collect_match,
    )
    .await?;
    Ok(Output {
        from,
        to,
        page: input.paging.page(
            items,
            cursor.map_or(matches, |cursor| cursor.total),
            None,
            PAGE_BUDGET,
        ),
    })
}
