//! The ten decisions that a scan may hand to a model. Each has a fixed set of possible answers, and
//! a fallback that applies without a model.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::AdviceRequest;
use crate::inspect::crawl_summary::SerializedObject;
use crate::inspect::html::Page;
use crate::inspect::page_type::{self, PageType};
use crate::inspect::{headers, secrets, serialized, shape};
use crate::model::text::clean;
use crate::net::http::Response;
use crate::settings::Hook;

/// A model's assessment of a value that matched the signature of a serialized object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assessment {
    /// A format's name, or `none`.
    pub format: String,
    /// Whether an unauthenticated visitor seems able to send the value. It is `None` if the model
    /// has not judged that.
    pub reachable: Option<bool>,
}

/// Asks which file extensions are worth guessing on a site.
pub fn file_extensions(front_page: &Response) -> AdviceRequest<Vec<String>> {
    let schema = json!({ "type": "array", "items": { "enum": EXTENSIONS }, "maxItems": 8, "uniqueItems": true });
    let facts = json!({ "status": front_page.status, "headers": headers::for_storage(front_page) });
    AdviceRequest::new(
        Hook::FileExtensions,
        facts,
        schema,
        [".bak", ".old", ".config", ".zip"].map(String::from).into(),
    )
}

/// Asks which of the `allowed` nuclei tags suit a site's technologies.
pub fn nuclei_tags(
    technologies: &[String],
    allowed: &[&str],
    fallback: Vec<String>,
) -> AdviceRequest<Vec<String>> {
    let schema = json!({ "type": "array", "items": { "enum": allowed }, "minItems": 1, "maxItems": 15, "uniqueItems": true });
    AdviceRequest::new(
        Hook::NucleiTags,
        json!({ "technologies": technologies }),
        schema,
        fallback,
    )
}

/// Asks for the confidence, from 0 to 100, that a WAF protects a site whose headers name none.
pub fn waf_presence(front_page: &Response) -> AdviceRequest<u8> {
    let names: Vec<&str> = front_page
        .headers
        .keys()
        .map(http::HeaderName::as_str)
        .take(60)
        .collect();
    let cookies: Vec<String> = headers::cookies(front_page)
        .map(|(name, _)| shape::stored(&name))
        .take(20)
        .collect();
    let facts = json!({ "headers": headers::for_storage(front_page), "header_names": names, "cookie_names": cookies });
    let schema = json!({ "type": "integer", "minimum": 0, "maximum": 100 });
    AdviceRequest::new(Hook::WafPresence, facts, schema, 0)
        .with_agreement(|score, _| *score < WAF_PRESENT)
}

/// Asks whether the response behind an external scanner's finding is only a WAF's block page.
pub fn block_page(title: &str, status: u16, response: &str) -> AdviceRequest<bool> {
    let facts = json!({ "finding": title, "status": status, "answer": excerpt(response) });
    AdviceRequest::new(Hook::BlockPage, facts, json!({ "type": "boolean" }), false)
}

/// Asks whether a page that looks like a hosting provider's "unclaimed name" page is really a WAF's
/// block page.
pub fn takeover_page(provider: &Value, front_page: &Response) -> AdviceRequest<bool> {
    let facts = json!({ "provider": provider, "page": describe(front_page) });
    AdviceRequest::new(
        Hook::TakeoverPage,
        facts,
        json!({ "type": "boolean" }),
        false,
    )
}

/// Asks what kind of page a site's front page is.
pub fn page_type(front_page: &Response, page: &Page) -> AdviceRequest<PageType> {
    AdviceRequest::new(
        Hook::PageType,
        describe(front_page),
        json!({ "enum": PageType::ALL }),
        page_type::of(front_page, page),
    )
}

/// Asks for the indexes of the `limit` folders to search. The fallback is the first ones.
pub fn base_paths(folders: &[String], limit: usize) -> AdviceRequest<Vec<usize>> {
    choice(Hook::BasePaths, folders, limit)
}

/// Asks for the indexes of the `limit` links to crawl. The fallback is the first ones.
pub fn crawl_order(links: &[String], limit: usize) -> AdviceRequest<Vec<usize>> {
    choice(Hook::CrawlOrder, links, limit)
}

/// Asks for an assessment of a serialized object. The value itself is not sent, because it may be a
/// session token.
pub fn serialized_object(
    object: &SerializedObject,
    technologies: &[&str],
) -> AdviceRequest<Assessment> {
    let SerializedObject {
        carrier,
        name,
        format,
        path,
    } = object;
    let facts = json!({ "carrier": carrier, "name": name, "signature": format, "page": path, "technologies": technologies });
    let formats: Vec<&str> = serialized::formats()
        .chain([".NET ViewState", "Hessian", "Kryo", "none"])
        .collect();
    let schema = json!({
        "type": "object", "required": ["format", "reachable"], "additionalProperties": false,
        "properties": { "format": { "enum": formats }, "reachable": { "type": "boolean" } },
    });
    AdviceRequest::new(
        Hook::SerializedObject,
        facts,
        schema,
        Assessment {
            format: (*format).to_owned(),
            reachable: None,
        },
    )
    .with_agreement(|answer, baseline| answer.format == baseline.format)
}

/// Asks whether an external scanner that reported nothing has failed. `failed`, which follows from
/// its exit code, is the fallback.
pub fn tool_health(
    tool: &str,
    exit_code: Option<i32>,
    errors: &str,
    failed: bool,
) -> AdviceRequest<bool> {
    let facts = json!({ "tool": tool, "exit_code": exit_code, "standard_error": excerpt(errors) });
    AdviceRequest::new(
        Hook::ToolHealth,
        facts,
        json!({ "type": "boolean" }),
        failed,
    )
}

/// Asks the model to choose by index, so that it cannot name anything outside the list.
fn choice(hook: Hook, items: &[String], limit: usize) -> AdviceRequest<Vec<usize>> {
    let shown: Vec<Value> = items
        .iter()
        .take(MAX_CHOICES)
        .enumerate()
        .map(|(n, item)| json!([n, item]))
        .collect();
    let count = limit.min(shown.len());
    let schema = json!({
        "type": "array", "minItems": count, "maxItems": count, "uniqueItems": true,
        "items": { "type": "integer", "minimum": 0, "maximum": shown.len().saturating_sub(1) },
    });
    AdviceRequest::new(
        hook,
        json!({ "choose": count, "among": shown }),
        schema,
        (0..count).collect(),
    )
}

fn describe(response: &Response) -> Value {
    json!({ "status": response.status, "headers": headers::for_storage(response), "body": excerpt(&response.text()) })
}

/// Shortens a text. Secrets are masked before the final cut, because a secret that is cut in two
/// would not be recognised.
fn excerpt(text: &str) -> String {
    clean(
        &secrets::mask(&clean(text, 2 * MAX_EXCERPT_CHARS)),
        MAX_EXCERPT_CHARS,
    )
}

/// The score at or above which a WAF counts as present.
pub const WAF_PRESENT: u8 = 70;
/// The longest list that a model chooses from.
pub const MAX_CHOICES: usize = 300;
const MAX_EXCERPT_CHARS: usize = 3000;
const EXTENSIONS: [&str; 32] = [
    ".bak",
    ".old",
    ".config",
    ".zip",
    ".php",
    ".inc",
    ".asp",
    ".aspx",
    ".ashx",
    ".asmx",
    ".jsp",
    ".do",
    ".action",
    ".cfm",
    ".cgi",
    ".pl",
    ".py",
    ".rb",
    ".html",
    ".txt",
    ".json",
    ".xml",
    ".yml",
    ".yaml",
    ".ini",
    ".conf",
    ".properties",
    ".log",
    ".sql",
    ".tar.gz",
    ".orig",
    ".swp",
];
