//! The prompts that a client offers its user. Their texts lie in `prompts/`.

use rmcp::ErrorData;
use serde_json::{Value, json};

use crate::model::text::quoted;

/// Each name, title and text. A word in braces is an argument.
const PROMPTS: [(&str, &str, &str); 5] = [
    ("map_surface", "Map an attack surface", include_str!("../../prompts/map_surface.md")),
    ("what_changed", "See what has changed", include_str!("../../prompts/what_changed.md")),
    ("triage", "Triage the findings", include_str!("../../prompts/triage.md")),
    ("verify_fix", "Verify a fix", include_str!("../../prompts/verify_fix.md")),
    ("write_report", "Write the report", include_str!("../../prompts/write_report.md")),
];

const ARGUMENTS: [(&str, &str); 3] =
    [("target", "A domain, an address or a range"), ("project", "Its name"), ("finding", "Its id")];

pub(super) fn list() -> Value {
    let prompts = PROMPTS.map(|(name, title, text)| {
        let arguments = arguments(text)
            .map(|(name, description)| json!({ "name": name, "description": description, "required": true }));
        json!({ "name": name, "title": title, "description": title, "arguments": arguments.collect::<Value>() })
    });
    prompts.into_iter().collect()
}

pub(super) fn get(name: &str, given: &Value) -> Result<Value, ErrorData> {
    let wrong = |message: String| ErrorData::invalid_params(message, None);
    let found = PROMPTS.into_iter().find(|(own, ..)| *own == name);
    let (.., template) =
        found.ok_or_else(|| wrong(format!("there is no prompt {}; prompts/list gives the names", quoted(name))))?;
    let mut text = template.to_owned();
    for (argument, _) in arguments(template) {
        let value = given[argument].as_str().filter(|value| !value.trim().is_empty());
        text = text.replace(
            &format!("{{{argument}}}"),
            &quoted(value.ok_or_else(|| wrong(format!("`{argument}` is missing")))?),
        );
    }
    Ok(json!([{ "role": "user", "content": { "type": "text", "text": text } }]))
}

fn arguments(text: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    ARGUMENTS.into_iter().filter(|(name, _)| text.contains(&format!("{{{name}}}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::service::tools;

    #[test]
    fn each_prompt_names_only_tools_that_exist() {
        for (name, ..) in PROMPTS {
            let text =
                get(name, &json!({ "target": "t", "project": "p", "finding": "f" })).unwrap()[0]["content"]["text"]
                    .to_string();
            let mut named =
                text.split('`').skip(1).step_by(2).filter(|word| word.len() > 1 && *word != "approve_command");
            assert!(!text.contains('{') && named.all(|word| tools::named(word).is_some()), "{text}");
            assert!(get(name, &Value::Null).is_err());
        }
    }
}
