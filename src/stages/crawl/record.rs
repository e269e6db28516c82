//! The paths and parameters of one site, as they are reported. No parameter's value gets this far.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use serde_json::Value;

use crate::inspect::shape;
use crate::model::Attribute;
use crate::model::AttributeMap;
use crate::model::{AssetKey, AssetType, Observation, Observations, Relation, Site};
use crate::net::http::Response;

pub(super) struct Record<'a> {
    site: &'a Site,
    found: Observations,
    /// In their stored form, as are the others.
    answered: BTreeSet<String>,
    declared: BTreeMap<String, (BTreeSet<&'static str>, &'static str)>,
    parameters: usize,
}

impl<'a> Record<'a> {
    pub(super) fn new(site: &'a Site) -> Self {
        Self {
            site,
            found: Observations::default(),
            answered: BTreeSet::new(),
            declared: BTreeMap::new(),
            parameters: 0,
        }
    }

    pub(super) fn has_answered(&self, stored: &str) -> bool {
        self.answered.contains(stored)
    }

    /// The first folder of each path that has answered, once.
    pub(super) fn folders(&self) -> Vec<String> {
        let first =
            |path: &String| Some(format!("/{}/", path.strip_prefix('/')?.split_once('/')?.0));
        Vec::from_iter(
            self.answered
                .iter()
                .filter_map(first)
                .filter(|it| !shape::is_template(it))
                .collect::<BTreeSet<_>>(),
        )
    }

    /// Reports a path that gave an answer of its own, and the names in its query. Its first answer describes it.
    pub(super) fn answer(&mut self, response: &Response, source: &str) -> &mut Observation {
        let path = shape::stored(response.url.path());
        let key = self.key(&path);
        for (name, _) in response
            .url
            .query_pairs()
            .filter(|_| !shape::is_script(&path))
        {
            self.parameter(&path, &name, "query", source);
        }
        let observation =
            self.found
                .child(&AssetKey::site(self.site), Relation::HasPath, &key, source);
        if self.answered.insert(path) {
            let media = Some(response.media_type()).filter(|media| !media.is_empty());
            observation
                .set_attribute(Attribute::Method, "GET")
                .set_attribute(Attribute::Status, response.status)
                .set_attribute(Attribute::ContentType, media);
            observation.set_attribute(Attribute::Requested, None::<bool>);
        }
        observation
    }

    /// To add attributes to a path that has answered.
    pub(super) fn describe(&mut self, response: &Response) -> &mut Observation {
        self.found
            .seen(&self.key(&shape::stored(response.url.path())))
    }

    /// Notes a path that a form, a script or an API description names, and that must not or cannot be requested.
    pub(super) fn declare(
        &mut self,
        stored: &str,
        method: &'static str,
        source: &'static str,
    ) -> bool {
        let has_room = self.declared.len() < MAX_DECLARED || self.declared.contains_key(stored);
        if has_room {
            self.declared
                .entry(stored.to_owned())
                .or_insert_with(|| (BTreeSet::new(), source))
                .0
                .insert(method);
        }
        has_room
    }

    /// `place` is `form`, `query` or `hidden`. If a parameter is met in several, the first of these stands, so that
    /// the order of a crawl makes no difference.
    pub(super) fn parameter(&mut self, stored: &str, name: &str, place: &str, source: &str) {
        let path = self.key(stored);
        let key = AssetKey::new(AssetType::Parameter, format!("{}?{name}", path.value));
        let rank = |place: &str| {
            ["form", "query", "hidden"]
                .iter()
                .position(|known| *known == place)
        };
        if let Some(known) = self.found.assets.get_mut(&key) {
            if rank(place)
                < known
                    .attributes
                    .value(Attribute::In)
                    .and_then(Value::as_str)
                    .and_then(rank)
            {
                known.set_attribute(Attribute::In, place);
            }
        } else if shape::is_parameter_name(name) && self.parameters < MAX_PARAMETERS {
            self.parameters += 1;
            self.found
                .child(&path, Relation::HasParameter, &key, source)
                .set_attribute(Attribute::Name, name)
                .set_attribute(Attribute::In, place);
        }
    }

    pub(super) fn key(&self, stored: &str) -> AssetKey {
        AssetKey::new(AssetType::Path, format!("{}{stored}", self.site))
    }

    /// A path that was only declared hangs by `discovered_url`, so that no later run takes it for one to request.
    pub(super) fn finish(mut self, server: SocketAddr) -> Observations {
        for (path, (methods, source)) in std::mem::take(&mut self.declared) {
            let key = self.key(&path);
            if !self.answered.contains(&path) {
                let observation = self.found.child(
                    &AssetKey::site(self.site),
                    Relation::DiscoveredUrl,
                    &key,
                    source,
                );
                observation
                    .set_attribute(Attribute::Method, methods.first())
                    .set_attribute(Attribute::Requested, false);
            }
            self.found
                .seen(&key)
                .set_attribute(Attribute::DeclaredMethods, methods);
        }
        for observation in self.found.assets.values_mut() {
            observation.at(server);
        }
        self.found
    }
}

const MAX_DECLARED: usize = 500;
const MAX_PARAMETERS: usize = 500;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parameter_of_both_a_form_and_a_query_is_the_same_in_either_order() {
        let site: Site = "http://acme.test".parse().unwrap();
        for places in [["query", "form"], ["form", "query"]] {
            let mut record = Record::new(&site);
            places
                .into_iter()
                .for_each(|place| record.parameter("/login", "next", place, "crawl"));
            assert_eq!(
                record.found.assets.values().next().unwrap().attributes["in"],
                "form"
            );
        }
    }
}
