//! Extracts what JavaScript refers to: endpoints, further scripts and its source map.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use url::Url;

use super::shape;
use crate::model::text::pattern;
use crate::net::http::Response;

/// A URL or a path, as it is written in a script.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    pub target: String,
    /// The HTTP method. It is `GET` unless the surrounding call names another.
    pub method: &'static str,
}

/// Returns whether the response is JavaScript, by its media type or its extension.
pub fn is_script(response: &Response) -> bool {
    let media = response.media_type();
    media.contains("javascript")
        || media.contains("ecmascript")
        || shape::is_script(response.url.path()) && !media.contains("html")
}

/// Returns the distinct string literals that look like a URL or a path. If the script declares a
/// base URL, a path in an HTTP call is returned both with and without it.
pub fn references(script: &str) -> Vec<Reference> {
    static LITERAL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r#"(?-u)["'`](?:\$\{[\w.]{1,40}\})?("#,
            r#"(?:https?:)?(?:\\?/){1,2}[\w.~-][\w.~:@%+/\\-]{0,200}|\.\.?/[\w./-]{1,200}\.m?js|"#,
            r#"(?:api|rest|v\d|assets|static)/[\w./-]{1,200})(\?[\w=&%.,+\[\]${}-]{0,200})?["'`]"#,
        ))
    });
    static BASE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"(?i-u)(?:base_?url|api_?(?:base|root|url))["']?\s*[:=]\s*["'`]([\w:/.-]{2,200})["'`]"#,
        )
    });
    let base = BASE
        .captures(script)
        .and_then(|found| found.get(1))
        .map(|base| base.as_str().trim_end_matches('/'));
    let mut seen = HashSet::new();
    let mut found = Vec::new();
    for literal in LITERAL.captures_iter(script) {
        let (Some(whole), Some(path)) = (literal.get(0), literal.get(1)) else {
            continue;
        };
        let path = path.as_str().replace("\\/", "/");
        if path.contains('\\')
            || path.contains("/:")
            || !path.contains(char::is_alphabetic)
            || shape::is_static_asset(&path)
        {
            continue;
        }
        let called = method(
            script.get(..whole.start()).unwrap_or_default(),
            script.get(whole.end()..).unwrap_or_default(),
        );
        let query = literal.get(2).map_or("", |query| query.as_str());
        let under = base
            .filter(|base| called.is_some() && path.starts_with('/') && !path.starts_with(base));
        for prefix in std::iter::once("").chain(under) {
            let reference = Reference {
                target: format!("{prefix}{path}{query}"),
                method: called.unwrap_or("GET"),
            };
            if seen.insert(reference.clone()) {
                found.push(reference);
            }
        }
        if found.len() >= MAX_REFERENCES {
            break;
        }
    }
    found
}

/// Returns the code inside a page's `script` elements.
pub fn inline(html: &str) -> String {
    static ELEMENT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?is)<script(?:\s[^>]*)?>.*?(?:</script|\z)"));
    let bodies = ELEMENT.find_iter(html).filter_map(|found| {
        Some(
            found
                .as_str()
                .split_once('>')?
                .1
                .trim_end_matches("</script"),
        )
    });
    bodies
        .filter(|body| !body.trim().is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}

/// Returns the URL of the source map that a script names in a header or a comment.
pub fn source_map(response: &Response, script: &str) -> Option<Url> {
    let comment = || {
        script
            .rsplit_once("# sourceMappingURL=")?
            .1
            .split_whitespace()
            .next()
    };
    let header = response
        .header("sourcemap")
        .or_else(|| response.header("x-sourcemap"));
    let named = header
        .as_deref()
        .or_else(comment)
        .filter(|named| named.len() <= 1024)?;
    response.url.join(named).ok().filter(Url::has_host)
}

/// Returns the method of the HTTP call that a literal is passed to, judging by the text before and
/// after it. Returns `None` if it is not clearly part of a call.
fn method(before: &str, after: &str) -> Option<&'static str> {
    let tail = |text: &str| {
        String::from_utf8_lossy(&text.as_bytes()[text.len().saturating_sub(16)..]).to_uppercase()
    };
    let before = tail(before).replace([' ', '"', '\''], "");
    let options = String::from_utf8_lossy(after.as_bytes().get(..80).unwrap_or(after.as_bytes()))
        .to_uppercase();
    let options = options
        .split([')', ';'])
        .next()
        .unwrap_or_default()
        .replace([' ', '\n', '"', '\'', '`'], "");
    ["POST", "PUT", "PATCH", "DELETE", "GET"]
        .into_iter()
        .find(|method| {
            before.ends_with(&format!(".{method}("))
                || before.ends_with(&format!("({method},"))
                || options.starts_with(',') && options.contains(&format!("METHOD:{method}"))
        })
}

const MAX_REFERENCES: usize = 500;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(script: &str) -> Vec<String> {
        references(script)
            .iter()
            .map(|found| format!("{} {}", found.method, found.target))
            .collect()
    }

    #[test]
    fn calls_give_their_paths_and_methods() {
        let script = r#"a.get("/v2/items?page=1");a.post('/orders');fetch(`${api}/me`,{method:"PUT"});
            x.open("DELETE","https:\/\/b.acme.test\/row");import("./lazy.js");t="text/html";i="/logo.png";r="/u/:id";s="/""#;
        assert_eq!(
            read(script),
            [
                "GET /v2/items?page=1",
                "POST /orders",
                "PUT /me",
                "DELETE https://b.acme.test/row",
                "GET ./lazy.js"
            ]
        );
    }

    #[test]
    fn a_base_url_is_put_before_calls() {
        assert_eq!(
            read("c=make({baseURL:'/api/'});c.get('/users')"),
            ["GET /api/", "GET /users", "GET /api/users"]
        );
    }

    #[test]
    fn inline_code_and_the_map_are_found() {
        assert_eq!(
            inline("<script src=a.js></script><p>no</p><SCRIPT type=module>yes()</script>"),
            "yes()"
        );
        let response = Response::made_up("https://acme.test/js/a.js", 200, &[], "");
        assert_eq!(
            source_map(&response, "f()\n//# sourceMappingURL=m/a.map\n")
                .unwrap()
                .path(),
            "/js/m/a.map"
        );
        assert_eq!(
            source_map(
                &response,
                "//# sourceMappingURL=data:application/json;base64,e30="
            ),
            None
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_path_is_found_amid_any_text(before in "[^\"'`]{0,30}", path in "/[a-z]{2,9}", after in ".{0,90}") {
            let found = references(&format!("{before}'{path}'{after}"));
            prop_assert!(found.iter().any(|reference| reference.target == path));
        }
    }
}
