//! The `import_results` tool: imports a file whose content is passed as an argument.

use super::prelude::*;
use crate::service::import::{ImportSummary, import};

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "import_results",
        title: "Import a file",
        description: "Call to add the output of nmap, masscan, nuclei, httpx, subfinder, amass, \
             BBOT and the like, a HackerOne, Bugcrowd or Burp scope, or an exported project. \
             What is out of scope is left out.",
        permission: Permission::Import,
        effect: Effect::Adds,
    };
    Tool::new(metadata, run)
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// The file's text, never a path.
    content: String,
    #[serde(default)]
    dry_run: bool,
}

async fn run(call: Call, input: Input) -> Result<ImportSummary> {
    import(
        &call,
        std::io::Cursor::new(input.content),
        false,
        input.dry_run,
    )
    .await
}
