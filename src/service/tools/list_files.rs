//! The `list_files` tool: lists the files that runs have stored, or links to one.

use super::prelude::*;
use crate::model::text::quoted;
use crate::service::NextStep;
use crate::service::files::{FileLink, LINK_LIFE};
use crate::store::{FileFilter, FileRecord, ReadTx};

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "list_files",
        title: "List files",
        description: "Call to see the files that runs have left, the newest first, or to get a \
             link to one.",
        permission: Permission::Read,
        effect: Effect::Reads,
    };
    Tool::new(metadata, run).quoting("name, asset")
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    #[schemars(length(max = 64))]
    run: Option<String>,
    /// An id. Gives that file, with a link that lasts 5 minutes.
    #[schemars(length(max = 64))]
    file: Option<String>,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct FileItem {
    #[serde(flatten)]
    file: FileRecord,
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<FileLink>,
}

async fn run(call: Call, input: Input) -> Result<Page<FileItem>> {
    let (mut tx, project) = call.read().await?;
    let mut filter = FileFilter {
        project_ids: vec![project.id.clone()],
        ..FileFilter::default()
    };
    if let Some(id) = &input.run {
        filter.run = Some(lookup::run(&mut tx, &project, id).await?.id);
    }
    match input.file {
        Some(id) => Ok(Page {
            items: vec![linked(&call, &mut tx, filter, &id).await?],
            total: 1,
            next_cursor: None,
        }),
        None => page(&mut tx, &filter, &input.paging).await,
    }
}

pub(super) async fn page(
    tx: &mut ReadTx,
    filter: &FileFilter,
    paging: &Paging,
) -> Result<Page<FileItem>> {
    let files = tx
        .files(
            filter,
            paging.cursor()?.map(|cursor| cursor.after),
            paging.limit() + 1,
        )
        .await?;
    let items = files.into_iter().map(|file| {
        let position = (file.created_at.as_millisecond(), file.id.clone());
        (FileItem { file, link: None }, position)
    });
    Ok(paging.page(
        items.collect(),
        tx.count_files(filter).await?,
        None,
        PAGE_BUDGET,
    ))
}

/// Returns the file with this id and a link to it, provided that `filter` matches the file.
pub(super) async fn linked(
    call: &Call,
    tx: &mut ReadTx,
    filter: FileFilter,
    id: &str,
) -> Result<FileItem> {
    let unknown = || {
        Error::new(Code::NotFound, format!("there is no file {}", quoted(id)))
            .then(NextStep::LIST_FILES)
    };
    let filter = FileFilter {
        id: Some(id.trim().to_owned()),
        ..filter
    };
    let file = tx
        .files(&filter, None, 1)
        .await?
        .pop()
        .ok_or_else(unknown)?;
    Ok(FileItem {
        link: Some(call.service.link(&file, LINK_LIFE).await?),
        file,
    })
}
