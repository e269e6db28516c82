//! The ten questions that a scan may put to a model, each with its closed list of answers and its fallback.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Question;
use crate::inspect::html::Page;
use crate::inspect::page_type::{self, PageType};
use crate::inspect::survey::Serialized;
use crate::inspect::{headers, secrets, serialized, shape};
use crate::model::text::clean;
use crate::net::http::Response;
use crate::settings::Hook;

/// What a model makes of a value that a signature took for a serialized object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assessment {
    /// A format's name, or `none`.
    pub format: String,
    /// Whether a visitor without an account seems able to send it. `None` if nobody has judged that.
    pub reachable: Option<bool>,
}

/// The file extensions worth guessing on a site.
pub fn file_extensions(front: &Response) -> Question<Vec<String>> {
    let schema = json!({ "type": "array", "items": { "enum": EXTENSIONS }, "maxItems": 8, "uniqueItems": true });
    let facts = json!({ "status": front.status, "headers": headers::describing(front) });
    Question::new(Hook::FileExtensions, facts, schema, [".bak", ".old", ".config", ".zip"].map(String::from).into())
}

/// The nuclei tags that fit some technologies.
pub fn nuclei_tags(technologies: &[String], allowed: &[&str], own: Vec<String>) -> Question<Vec<String>> {
    let schema =
        json!({ "type": "array", "items": { "enum": allowed }, "minItems": 1, "maxItems": 15, "uniqueItems": true });
    Question::new(Hook::NucleiTags, json!({ "technologies": technologies }), schema, own)
}

/// From 0 to 100, how sure it is that a firewall stands before a site whose headers name none.
pub fn waf_presence(front: &Response) -> Question<u8> {
    let names: Vec<&str> = front.headers.keys().map(http::HeaderName::as_str).take(60).collect();
    let cookies: Vec<String> = headers::cookies(front).map(|(name, _)| shape::stored(&name)).take(20).collect();
    let facts = json!({ "headers": headers::describing(front), "header_names": names, "cookie_names": cookies });
    let schema = json!({ "type": "integer", "minimum": 0, "maximum": 100 });
    Question::new(Hook::WafPresence, facts, schema, 0).agreeing_by(|score, _| *score < WAF_PRESENT)
}

/// Whether the answer behind an external scanner's hit is only a firewall's block page.
pub fn block_page(title: &str, status: u16, answer: &str) -> Question<bool> {
    let facts = json!({ "finding": title, "status": status, "answer": excerpt(answer) });
    Question::new(Hook::BlockPage, facts, json!({ "type": "boolean" }), false)
}

/// Whether what looks like a provider's page for an unclaimed name is a firewall's instead.
pub fn takeover_page(provider: &Value, front: &Response) -> Question<bool> {
    let facts = json!({ "provider": provider, "page": described(front) });
    Question::new(Hook::TakeoverPage, facts, json!({ "type": "boolean" }), false)
}

pub fn page_type(front: &Response, page: &Page) -> Question<PageType> {
    Question::new(Hook::PageType, described(front), json!({ "enum": PageType::ALL }), page_type::of(front, page))
}

/// The places, in a list of folders, of the `most` that are to be searched. Without a model they are the first.
pub fn base_paths(folders: &[String], most: usize) -> Question<Vec<usize>> {
    choice(Hook::BasePaths, folders, most)
}

/// The places, in a list of links, of the `most` that are to be crawled. Without a model they are the first.
pub fn crawl_order(links: &[String], most: usize) -> Question<Vec<usize>> {
    choice(Hook::CrawlOrder, links, most)
}

/// The value itself is not shown to the model, since it may be a session.
pub fn serialized_object(object: &Serialized, technologies: &[&str]) -> Question<Assessment> {
    let Serialized { carrier, name, format, path } = object;
    let facts =
        json!({ "carrier": carrier, "name": name, "signature": format, "page": path, "technologies": technologies });
    let formats: Vec<&str> = serialized::formats().chain([".NET ViewState", "Hessian", "Kryo", "none"]).collect();
    let schema = json!({
        "type": "object", "required": ["format", "reachable"], "additionalProperties": false,
        "properties": { "format": { "enum": formats }, "reachable": { "type": "boolean" } },
    });
    Question::new(Hook::SerializedObject, facts, schema, Assessment { format: (*format).to_owned(), reachable: None })
        .agreeing_by(|answer, baseline| answer.format == baseline.format)
}

/// Whether an external tool that gave nothing had failed. `failed` is what its exit code says.
pub fn tool_health(tool: &str, exit_code: Option<i32>, errors: &str, failed: bool) -> Question<bool> {
    let facts = json!({ "tool": tool, "exit_code": exit_code, "standard_error": excerpt(errors) });
    Question::new(Hook::ToolHealth, facts, json!({ "type": "boolean" }), failed)
}

/// The model answers with numbers, so it can name nothing that is not on the list.
fn choice(hook: Hook, items: &[String], most: usize) -> Question<Vec<usize>> {
    let shown: Vec<Value> = items.iter().take(MAX_CHOICES).enumerate().map(|(n, item)| json!([n, item])).collect();
    let count = most.min(shown.len());
    let schema = json!({
        "type": "array", "minItems": count, "maxItems": count, "uniqueItems": true,
        "items": { "type": "integer", "minimum": 0, "maximum": shown.len().saturating_sub(1) },
    });
    Question::new(hook, json!({ "choose": count, "among": shown }), schema, (0..count).collect())
}

fn described(response: &Response) -> Value {
    json!({ "status": response.status, "headers": headers::describing(response), "body": excerpt(&response.text()) })
}

/// Secrets are masked first, since one that is cut in two would not be recognised.
fn excerpt(text: &str) -> String {
    clean(&secrets::mask(&clean(text, 2 * EXCERPT)), EXCERPT)
}

/// The score from which a firewall counts as present.
pub const WAF_PRESENT: u8 = 70;
/// The longest list that a model chooses from.
pub const MAX_CHOICES: usize = 300;
const EXCERPT: usize = 3000;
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
