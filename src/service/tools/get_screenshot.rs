//! The `get_screenshot` tool: returns the latest screenshot of a site's front page.

use super::list_files::{self, FileItem};
use super::prelude::*;
use crate::model::text::quoted;
use crate::model::{NewFile, Site};
use crate::store::FileFilter;

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "get_screenshot",
        title: "Show a site",
        description: "Call for the latest picture of a site's front page.",
        permission: Permission::Read,
        effect: Effect::Reads,
    };
    Tool::new(metadata, run).quoting("asset, the picture")
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// As in https://www.acme.com.
    #[schemars(length(max = 300))]
    site: String,
}

async fn run(call: Call, input: Input) -> Result<FileItem> {
    let (mut tx, project) = call.read().await?;
    let site_text = input.site.trim();
    let sites = [
        site_text.to_owned(),
        format!("https://{site_text}"),
        format!("http://{site_text}"),
    ]
    .map(|text| text.parse::<Site>());
    for site in sites.into_iter().flatten() {
        let file_type = Some(NewFile::SCREENSHOT.to_owned());
        let asset = Some(site.to_string());
        let filter = FileFilter {
            project_ids: vec![project.id.clone()],
            file_type,
            asset,
            ..FileFilter::default()
        };
        if let Some(file) = tx.files(&filter, None, 1).await?.pop() {
            if file.bytes <= MAX_IMAGE_BYTES {
                let png = call.service.read_file(&file).await?;
                *call.image.lock() = Some(png);
            }
            return list_files::linked(&call, &mut tx, filter, &file.id).await;
        }
    }
    let advice = "runs take them once the operator has put chromium in the setting `scanners`";
    Err(Error::new(
        Code::NotFound,
        format!("there is no screenshot of {}; {advice}", quoted(site_text)),
    ))
}

/// Clients reject larger images, so a larger screenshot is returned only as a link.
const MAX_IMAGE_BYTES: i64 = 3 << 20;
