//! Parses OpenAPI 2 and 3 documents, in JSON or YAML.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use url::Url;

use crate::model::Site;
use crate::model::text::pattern;

/// One method on one path of an API.
#[derive(Debug, PartialEq, Eq)]
pub struct Operation {
    /// The site that the document names as the server. It may be out of scope, or a developer's own
    /// machine.
    pub site: Site,
    /// The path, including the base path. Templates such as `{name}` are left as they are.
    pub path: String,
    pub method: &'static str,
    /// The names of its query and form parameters.
    pub parameters: Vec<String>,
}

/// Returns whether a text, or the start of one, declares itself an OpenAPI document.
pub fn is_declared(text: &str) -> bool {
    static VERSION: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"(?m)(?:^|["'])(?:openapi|swagger)["']?\s*:\s*["']?[23]\.[0-9]"#)
    });
    VERSION.is_match(text)
}

/// Returns the operations of a document that was served at `url`, or `None` if the text is not an
/// OpenAPI document.
pub fn operations(text: &str, url: &Url) -> Option<Vec<Operation>> {
    if !is_declared(text) {
        return None;
    }
    let document: Value = if text.trim_start().starts_with('{') {
        crate::model::json::from_target(text.as_bytes())?
    } else {
        serde_saphyr::from_str(text).ok()?
    };
    let mut operations = Vec::new();
    for (path, item) in document
        .get("paths")?
        .as_object()?
        .iter()
        .filter(|(path, _)| path.starts_with('/'))
    {
        let item = resolved(&document, item);
        let Some(base) = base(&document, item, url).filter(|_| path.len() <= MAX_PATH_BYTES) else {
            continue;
        };
        let Some(site) = Site::of(&base) else {
            continue;
        };
        let path = format!(
            "{}{}",
            base.path().trim_end_matches('/'),
            path.split(['?', '#']).next().unwrap_or_default()
        );
        for method in METHODS {
            let Some(operation) = item.get(method.to_lowercase()) else {
                continue;
            };
            let listed = [item, operation]
                .into_iter()
                .filter_map(|holder| holder["parameters"].as_array())
                .flatten();
            let parameters = listed
                .take(MAX_PARAMETERS)
                .map(|parameter| resolved(&document, parameter))
                .filter(|parameter| matches!(parameter["in"].as_str(), Some("query" | "formData")))
                .filter_map(|parameter| {
                    parameter["name"]
                        .as_str()
                        .filter(|name| name.len() <= 64)
                        .map(str::to_owned)
                });
            operations.push(Operation {
                site: site.clone(),
                path: path.clone(),
                method,
                parameters: parameters.collect(),
            });
        }
        if operations.len() >= MAX_OPERATIONS {
            break;
        }
    }
    Some(operations)
}

/// Returns the base URL for a path item. It prefers a server on the document's own host, and
/// otherwise takes the first.
fn base(document: &Value, item: &Value, url: &Url) -> Option<Url> {
    if document.get("swagger").is_some() {
        let host = document["host"]
            .as_str()
            .map(|host| format!("//{host}"))
            .unwrap_or_default();
        let path = document["basePath"]
            .as_str()
            .unwrap_or_default()
            .trim_start_matches('/');
        return url
            .join(&format!("{host}/{path}"))
            .ok()
            .filter(|base| base.as_str().len() <= MAX_PATH_BYTES);
    }
    let servers = item["servers"]
        .as_array()
        .or(document["servers"].as_array())
        .into_iter()
        .flatten()
        .take(10);
    let bases = servers.filter_map(|server| {
        let mut text = server["url"]
            .as_str()
            .filter(|text| text.len() <= MAX_PATH_BYTES)?
            .to_owned();
        for (name, variable) in server["variables"]
            .as_object()
            .into_iter()
            .flatten()
            .take(10)
        {
            let default = variable["default"]
                .as_str()
                .filter(|default| default.len() <= 100);
            text = text.replacen(&format!("{{{name}}}"), default.unwrap_or_default(), 1);
        }
        url.join(&text).ok()
    });
    bases
        .min_by_key(|base| base.host() != url.host())
        .or_else(|| url.join("/").ok())
}

/// Follows a `$ref` within the document. A reference to another file is never fetched.
fn resolved<'a>(document: &'a Value, value: &'a Value) -> &'a Value {
    let pointer = value["$ref"]
        .as_str()
        .and_then(|reference| reference.strip_prefix('#'));
    pointer
        .and_then(|pointer| document.pointer(pointer))
        .unwrap_or(value)
}

const METHODS: [&str; 5] = ["GET", "POST", "PUT", "PATCH", "DELETE"];
const MAX_OPERATIONS: usize = 1000;
const MAX_PARAMETERS: usize = 30;
const MAX_PATH_BYTES: usize = 300;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: &str) -> Option<Vec<String>> {
        let found = operations(text, &Url::parse("https://acme.test/docs/api").unwrap())?;
        Some(
            found
                .iter()
                .map(|op| {
                    format!(
                        "{} {}{} {}",
                        op.method,
                        op.site,
                        op.path,
                        op.parameters.join(",")
                    )
                })
                .collect(),
        )
    }

    #[test]
    fn version_3_is_read_from_yaml() {
        let text = "openapi: 3.1.0\nservers:\n- url: https://other.test\n- url: /{stage}\n  variables: {stage: {default: v2}}\n\
            paths:\n  /pets/{id}:\n    parameters:\n    - $ref: '#/components/parameters/Full'\n    get:\n      responses:\n        \
            200: {description: ok}\n    delete: {}\ncomponents: {parameters: {Full: {name: full, in: query}}}\n";
        assert_eq!(
            read(text).unwrap(),
            [
                "GET https://acme.test/v2/pets/{id} full",
                "DELETE https://acme.test/v2/pets/{id} full"
            ]
        );
    }

    #[test]
    fn version_2_is_read_from_json() {
        let text = r#"{"swagger":"2.0","host":"api.acme.test","basePath":"/v1","paths":{"/a":{"post":
            {"parameters":[{"name":"x","in":"formData"},{"name":"h","in":"header"}]}}}}"#;
        assert_eq!(read(text).unwrap(), ["POST https://api.acme.test/v1/a x"]);
        assert_eq!(read(r#"{"paths":{"/a":{"get":{}}}}"#), None);
    }

    #[test]
    fn yaml_that_multiplies_or_nests_without_end_is_refused() {
        let levels: String = (1..30)
            .map(|n| format!("l{n}: &l{n} [*l{0}, *l{0}, *l{0}]\n", n - 1))
            .collect();
        assert_eq!(
            read(&format!(
                "openapi: 3.0.0\npaths: {{}}\nl0: &l0 [x]\n{levels}"
            )),
            None
        );
        assert_eq!(
            read(&format!("openapi: 3.0.0\npaths: {}", "[".repeat(50_000))),
            None
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_description_gives_paths_from_the_root(rest in "(paths:|servers:|url:|get:|/a:|\n|  |- |\\{|\\}|\\[|&a|\\*a|.){0,25}") {
            let url = Url::parse("https://acme.test/").unwrap();
            let found = operations(&format!("openapi: 3.0.0\n{rest}"), &url).unwrap_or_default();
            prop_assert!(found.iter().all(|operation| operation.path.starts_with('/')));
        }
    }
}
