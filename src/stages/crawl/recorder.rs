//! Collects the observations of one site's paths and parameters. Parameter values are never
//! recorded.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use serde_json::Value;

use crate::inspect::shape;
use crate::model::Attribute;
use crate::model::AttributeMap;
use crate::model::{AssetKey, AssetType, Observation, Observations, Relation, Site};
use crate::net::http::Response;

pub(super) struct PathRecorder<'a> {
    site: &'a Site,
    found: Observations,
    /// The paths that gave a response of their own. All paths here are in their stored form.
    responded: BTreeSet<String>,
    declared: BTreeMap<String, (BTreeSet<&'static str>, &'static str)>,
    parameters: usize,
}

impl<'a> PathRecorder<'a> {
    pub(super) fn new(site: &'a Site) -> Self {
        Self {
            site,
            found: Observations::default(),
            responded: BTreeSet::new(),
            declared: BTreeMap::new(),
            parameters: 0,
        }
    }

    pub(super) fn has_responded(&self, stored: &str) -> bool {
        self.responded.contains(stored)
    }

    /// Returns the distinct top-level folders of the paths that have responded.
    pub(super) fn folders(&self) -> Vec<String> {
        let first =
            |path: &String| Some(format!("/{}/", path.strip_prefix('/')?.split_once('/')?.0));
        Vec::from_iter(
            self.responded
                .iter()
                .filter_map(first)
                .filter(|folder| !shape::is_template(folder))
                .collect::<BTreeSet<_>>(),
        )
    }

    /// Records a path that gave a response of its own, and the parameter names in its query. The
    /// path's first response sets its attributes.
    pub(super) fn record_response(
        &mut self,
        response: &Response,
        source: &str,
    ) -> &mut Observation {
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
        if self.responded.insert(path) {
            let media = Some(response.media_type()).filter(|media| !media.is_empty());
            observation
                .set_attribute(Attribute::Method, "GET")
                .set_attribute(Attribute::Status, response.status)
                .set_attribute(Attribute::ContentType, media);
            observation.set_attribute(Attribute::Requested, None::<bool>);
        }
        observation
    }

    /// Returns the observation of a path that has responded, so that attributes can be added.
    pub(super) fn observation(&mut self, response: &Response) -> &mut Observation {
        self.found
            .seen(&self.key(&shape::stored(response.url.path())))
    }

    /// Records a path that a form, a script or an API description names, and that must not or
    /// cannot be requested. Returns `false` if the limit on such paths has been reached.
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

    /// Records a parameter. `location` is `form`, `query` or `hidden`. If a parameter appears in
    /// several, the earliest in that list wins, so that the order of the crawl makes no difference.
    pub(super) fn parameter(&mut self, stored: &str, name: &str, location: &str, source: &str) {
        let path = self.key(stored);
        let key = AssetKey::new(AssetType::Parameter, format!("{}?{name}", path.value));
        let rank = |location: &str| {
            ["form", "query", "hidden"]
                .iter()
                .position(|known| *known == location)
        };
        if let Some(known) = self.found.assets.get_mut(&key) {
            if rank(location)
                < known
                    .attributes
                    .value(Attribute::In)
                    .and_then(Value::as_str)
                    .and_then(rank)
            {
                known.set_attribute(Attribute::In, location);
            }
        } else if shape::is_parameter_name(name) && self.parameters < MAX_PARAMETERS {
            self.parameters += 1;
            self.found
                .child(&path, Relation::HasParameter, &key, source)
                .set_attribute(Attribute::Name, name)
                .set_attribute(Attribute::In, location);
        }
    }

    pub(super) fn key(&self, stored: &str) -> AssetKey {
        AssetKey::new(AssetType::Path, format!("{}{stored}", self.site))
    }

    /// Returns the observations. A path that was only declared is linked by `discovered_url`, so
    /// that later runs do not request it.
    pub(super) fn finish(mut self, server: SocketAddr) -> Observations {
        for (path, (methods, source)) in std::mem::take(&mut self.declared) {
            let key = self.key(&path);
            if !self.responded.contains(&path) {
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
        for locations in [["query", "form"], ["form", "query"]] {
            let mut recorder = PathRecorder::new(&site);
            locations
                .into_iter()
                .for_each(|location| recorder.parameter("/login", "next", location, "crawl"));
            assert_eq!(
                recorder.found.assets.values().next().unwrap().attributes["in"],
                "form"
            );
        }
    }
}
