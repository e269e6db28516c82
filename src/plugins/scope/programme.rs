//! A bounty programme's scope as JSON: a Bugcrowd brief in its present and its older form, an answer of Intigriti's
//! API for researchers, and one programme of the bounty-targets dump, from any platform.

use serde_json::Value;

use super::ScopeFile;
use crate::model::text::quoted;
use crate::sources::Pick;

pub(super) fn read(document: &Value, file: &mut ScopeFile) -> Result<(), String> {
    let programme = match document.as_array().map(Vec::as_slice) {
        Some([only]) => only,
        Some(_) => return Err("it holds several programmes; save the one that you are testing by itself".to_owned()),
        None => document,
    };
    let targets = targets(programme)?;
    let is_intigriti = targets.iter().any(|(_, target)| target.get("endpoint").is_some());
    file.format = if is_intigriti { "intigriti" } else { "bugcrowd" };
    for (number, (is_listed_in, target)) in (1..).zip(targets) {
        let place = format!("target {number}");
        let kind = first(target, &["category", "type/value", "type", "asset_type"]);
        let mut spellings: Vec<String> = SPELLINGS.iter().filter_map(|field| target.text(field)).collect();
        spellings.extend(target.as_str().map(str::to_owned));
        if is_listed_in && !denies_itself(target) {
            file.include_target(&place, narrowest(&spellings), &kind);
        } else {
            file.exclude_target(&place, &spellings, &kind);
        }
        file.remark(&place, &first(target, &["description", "instruction"]));
    }
    Ok(())
}

/// Each target, with whether its group is in scope.
fn targets(programme: &Value) -> Result<Vec<(bool, &Value)>, String> {
    let mut groups = Vec::new();
    for group in ["data/scope/*", "scope/*", "groups/*"].iter().flat_map(|path| programme.all(path)) {
        let name = quoted(&group.text("name").unwrap_or_default());
        let is_in = group["inScope"].as_bool().or(group["in_scope"].as_bool());
        let is_in = is_in.ok_or_else(|| format!("the group {name} does not say whether it is in scope"))?;
        let only_links = || format!("the group {name} only links to its targets; put them into it as `targets`");
        groups.push((is_in, group["targets"].as_array().ok_or_else(only_links)?));
    }
    for (path, is_in) in [("targets/in_scope", true), ("targets/out_of_scope", false), ("domains/content", true)] {
        for list in programme.all(path).into_iter().filter(|list| !list.is_null()) {
            groups.push((is_in, list.as_array().ok_or_else(|| format!("`{path}` is not a list"))?));
        }
    }
    if groups.is_empty() {
        return Err("this JSON is no scope of Bugcrowd, Intigriti or Burp".to_owned());
    }
    Ok(groups.into_iter().flat_map(|(is_in, targets)| targets.iter().map(move |target| (is_in, target))).collect())
}

/// Intigriti lists what is out of scope among the rest, as a tier of its own.
fn denies_itself(target: &Value) -> bool {
    first(target, &["tier/value", "impact"]).eq_ignore_ascii_case("out of scope")
        || target["eligible_for_submission"] == false
}

/// A wildcard is often in the name alone, beside the URL of one example. Otherwise the URL says more than the name.
fn narrowest(spellings: &[String]) -> &str {
    let mut entries = spellings.iter().filter(|text| super::entries(text).is_ok());
    let wildcard = entries.clone().rfind(|text| text.contains('*'));
    wildcard.or_else(|| entries.next()).or(spellings.first()).map_or("", String::as_str)
}

fn first(target: &Value, fields: &[&str]) -> String {
    fields.iter().find_map(|field| target.text(field)).unwrap_or_default()
}

/// The fields that may name a target, the most exact first.
const SPELLINGS: [&str; 6] = ["uri", "target", "endpoint", "asset_identifier", "name", "ipAddress"];
