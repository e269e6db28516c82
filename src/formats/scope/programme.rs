//! Parses a bug bounty programme's scope from JSON: a Bugcrowd brief in its current or older form,
//! a response of Intigriti's researcher API, or one programme of any platform from the
//! bounty-targets dump.

use serde_json::Value;

use super::ScopeFile;
use crate::json_path::JsonPath;
use crate::model::text::quoted;

pub(super) fn read(document: &Value, file: &mut ScopeFile) -> Result<(), String> {
    let programme = match document.as_array().map(Vec::as_slice) {
        Some([only]) => only,
        Some(_) => {
            return Err(
                "it holds several programmes; save the one that you are testing by itself"
                    .to_owned(),
            );
        }
        None => document,
    };
    let targets = targets(programme)?;
    let is_intigriti = targets
        .iter()
        .any(|(_, target)| target.get("endpoint").is_some());
    file.format = if is_intigriti {
        "intigriti"
    } else {
        "bugcrowd"
    };
    for (number, (is_listed_in, target)) in (1..).zip(targets) {
        let location = format!("target {number}");
        let kind = first_text(target, &["category", "type/value", "type", "asset_type"]);
        let mut identifiers: Vec<String> = IDENTIFIER_FIELDS
            .iter()
            .filter_map(|field| target.text(field))
            .collect();
        identifiers.extend(target.as_str().map(str::to_owned));
        if is_listed_in && !is_marked_out_of_scope(target) {
            file.include_target(&location, best_identifier(&identifiers), &kind);
        } else {
            file.exclude_target(&location, &identifiers, &kind);
        }
        file.note_restrictions(
            &location,
            &first_text(target, &["description", "instruction"]),
        );
    }
    Ok(())
}

/// Returns each target, with whether its group is in scope.
fn targets(programme: &Value) -> Result<Vec<(bool, &Value)>, String> {
    let mut groups = Vec::new();
    for group in ["data/scope/*", "scope/*", "groups/*"]
        .iter()
        .flat_map(|path| programme.all(path))
    {
        let name = quoted(&group.text("name").unwrap_or_default());
        let is_in_scope = group["inScope"].as_bool().or(group["in_scope"].as_bool());
        let is_in_scope = is_in_scope
            .ok_or_else(|| format!("the group {name} does not say whether it is in scope"))?;
        let only_links =
            || format!("the group {name} only links to its targets; put them into it as `targets`");
        groups.push((
            is_in_scope,
            group["targets"].as_array().ok_or_else(only_links)?,
        ));
    }
    for (path, is_in_scope) in [
        ("targets/in_scope", true),
        ("targets/out_of_scope", false),
        ("domains/content", true),
    ] {
        for list in programme
            .all(path)
            .into_iter()
            .filter(|list| !list.is_null())
        {
            groups.push((
                is_in_scope,
                list.as_array()
                    .ok_or_else(|| format!("`{path}` is not a list"))?,
            ));
        }
    }
    if groups.is_empty() {
        return Err("this JSON is not a Bugcrowd, Intigriti or Burp scope".to_owned());
    }
    Ok(groups
        .into_iter()
        .flat_map(|(is_in_scope, targets)| targets.iter().map(move |target| (is_in_scope, target)))
        .collect())
}

/// Intigriti lists out-of-scope targets among the others, in a tier of their own.
fn is_marked_out_of_scope(target: &Value) -> bool {
    first_text(target, &["tier/value", "impact"]).eq_ignore_ascii_case("out of scope")
        || target["eligible_for_submission"] == false
}

/// Chooses the field to include. A wildcard wins, because it is often only in the name, beside one
/// example URL. Otherwise the URL is more exact than the name.
fn best_identifier(identifiers: &[String]) -> &str {
    let mut entries = identifiers
        .iter()
        .filter(|text| super::entries(text).is_ok());
    let wildcard = entries.clone().rfind(|text| text.contains('*'));
    wildcard
        .or_else(|| entries.next())
        .or(identifiers.first())
        .map_or("", String::as_str)
}

fn first_text(target: &Value, fields: &[&str]) -> String {
    fields
        .iter()
        .find_map(|field| target.text(field))
        .unwrap_or_default()
}

/// The fields that may name a target, the most exact first.
const IDENTIFIER_FIELDS: [&str; 6] = [
    "uri",
    "target",
    "endpoint",
    "asset_identifier",
    "name",
    "ipAddress",
];
