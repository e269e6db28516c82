use super::list_files::{self, FileItem};
use super::prelude::*;
use crate::model::text::quoted;
use crate::model::{NewFile, Site};
use crate::store::FileFilter;

pub(super) fn tool() -> Tool {
    let about = About {
        name: "get_screenshot",
        title: "Show a site",
        description: "Call for the latest picture of a site's front page.",
        permission: Permission::Read,
        effect: Effect::Reads,
    };
    Tool::new(about, run).quoting("asset, the picture")
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// As in https://www.acme.com.
    #[schemars(length(max = 300))]
    site: String,
}

async fn run(call: Call, input: Input) -> Result<FileItem> {
    let (mut tx, project) = call.read().await?;
    let typed = input.site.trim();
    let sites = [
        typed.to_owned(),
        format!("https://{typed}"),
        format!("http://{typed}"),
    ]
    .map(|text| text.parse::<Site>());
    for site in sites.into_iter().flatten() {
        let (file_type, asset) = (Some(NewFile::SCREENSHOT.to_owned()), Some(site.to_string()));
        let filter = FileFilter {
            project_ids: vec![project.id.clone()],
            file_type,
            asset,
            ..FileFilter::default()
        };
        if let Some(file) = tx.files(&filter, None, 1).await?.pop() {
            if file.bytes <= MAX_SHOWN {
                let png = call.service.whole_file(&file).await?;
                *call.image.lock() = Some(png);
            }
            return list_files::linked(&call, &mut tx, filter, &file.id).await;
        }
    }
    let advice = "runs take them once the operator has put chromium in the setting `scanners`";
    Err(Error::new(
        Code::NotFound,
        format!("there is no screenshot of {}; {advice}", quoted(typed)),
    ))
}

/// Clients refuse a larger image, so of that there is only the link.
const MAX_SHOWN: i64 = 3 << 20;
