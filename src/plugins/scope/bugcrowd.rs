//! A Bugcrowd brief, in its present and its older form, and one programme of the bounty-targets dump.

use serde_json::Value;

use super::ScopeFile;
use crate::model::text::quoted;
use crate::sources::Pick;

pub(super) fn read(document: &Value, file: &mut ScopeFile) -> Result<(), String> {
    file.format = "bugcrowd";
    let programme = match document.as_array().map(Vec::as_slice) {
        Some([only]) => only,
        Some(_) => return Err("it holds several programmes; save the one that you are testing by itself".to_owned()),
        None => document,
    };
    let mut groups = Vec::new();
    for group in ["data/scope/*", "scope/*", "groups/*"].iter().flat_map(|path| programme.all(path)) {
        let name = quoted(&group.text("name").unwrap_or_default());
        let is_in = group["inScope"].as_bool().or(group["in_scope"].as_bool());
        let is_in = is_in.ok_or_else(|| format!("the group {name} does not say whether it is in scope"))?;
        let targets = group["targets"].as_array();
        groups.push((
            is_in,
            targets
                .ok_or_else(|| format!("the group {name} only links to its targets; put them into it as `targets`"))?,
        ));
    }
    for (name, is_in) in [("in_scope", true), ("out_of_scope", false)] {
        groups.extend(programme["targets"][name].as_array().map(|targets| (is_in, targets)));
    }
    if groups.is_empty() {
        return Err("this JSON is no scope of Bugcrowd or Burp".to_owned());
    }
    let targets = groups.into_iter().flat_map(|(is_in, targets)| targets.iter().map(move |target| (is_in, target)));
    for (number, (is_in, target)) in (1..).zip(targets) {
        let place = format!("target {number}");
        let first = |fields: &[&str]| fields.iter().find_map(|field| target.text(field)).unwrap_or_default();
        let (name, uri) = (first(&["target", "asset_identifier", "name"]), first(&["uri"]));
        let kind = first(&["category", "type", "asset_type"]);
        // A name is often a label, but a wildcard is often in the name alone.
        let is_entry = |text: &str| super::entries(text).is_ok();
        let texts = match (is_entry(&name), is_entry(&uri)) {
            (true, true) if !is_in => vec![name, uri],
            (false, true) if !is_in && name.contains('*') => vec![name, uri],
            (_, true) if !name.contains('*') || !is_entry(&name) => vec![uri],
            _ => vec![if name.is_empty() { uri } else { name }],
        };
        texts.iter().for_each(|text| file.target(&place, text, &kind, is_in));
        file.remark(&place, &first(&["description", "instruction"]));
    }
    Ok(())
}
