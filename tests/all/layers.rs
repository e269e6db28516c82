//! The shape of the source: imports point one way.
//!
//! It reads paths as text, so it does not see a method that one file adds to another's type, or what `*` brings in.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::{Captures, Regex};

#[test]
fn each_module_imports_only_from_those_above_it() {
    let tree = Tree::of_product();
    let order: Vec<&String> = tree.modules[&Vec::new()].children.iter().collect();
    assert!(order.len() > 10);
    for (from, to) in tree
        .imports()
        .into_iter()
        .filter(|(from, _)| from.len() == 1)
    {
        let place = |name: &Name| order.iter().position(|module| **module == name[0]);
        assert!(
            place(&to) < place(&from),
            "{} imports {}, which comes later in lib.rs",
            from[0],
            to[0]
        );
    }
}

#[test]
fn the_interfaces_reach_the_store_only_through_the_service() {
    let direct_access =
        Regex::new(r"\.store\(\)|\.orchestrator\b|\b(Store|ReadTx|WriteTx)\b").unwrap();
    for interface in ["cli", "http", "mcp"] {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("src")
            .join(interface);
        for file in fs::read_dir(folder).unwrap() {
            let path = file.unwrap().path();
            let text = fs::read_to_string(&path).unwrap();
            let code = text
                .lines()
                .filter(|line| !line.trim_start().starts_with("//"));
            for line in code {
                assert!(!direct_access.is_match(line), "{}: {line}", path.display());
            }
        }
    }
}

#[test]
fn the_files_of_a_folder_import_each_other_in_no_circle() {
    let circling = Tree::of_product().circling();
    assert!(
        circling.is_empty(),
        "{circling:?} are in a circle of imports; move what is shared to a file of its own"
    );
}

#[test]
fn a_circle_is_seen_however_its_imports_are_spelt() {
    let circling = |back: &str| {
        let read = |name: &Name| match name.join("::").as_str() {
            "" => "pub mod a;\npub mod b;\n".to_owned(),
            "a" => "mod x;\nmod y;\npub use x::X;\n".to_owned(),
            "a::x" => "use super::y::Y;".to_owned(),
            "a::y" => "mod deep;\n".to_owned(),
            "a::y::deep" => back.to_owned(),
            _ => "use crate::a::X;".to_owned(),
        };
        Tree::read(&read).circling()
    };
    for back in [
        "use crate::a::x::X;",
        "use super::super::x;",
        "use crate::a::X;",
        "use crate::{a::{X as Z, y}};",
    ] {
        assert_eq!(circling(back), ["a::x", "a::y"], "{back}");
    }
    assert_eq!(
        circling("fn f() { super::super::super::b::g() }"),
        ["a", "b"]
    );
    assert!(circling("// crate::b\n#[cfg(test)]\nmod tests {\n    use crate::b;\n}").is_empty());
}

/// A path from the crate's root.
type Name = Vec<String>;

/// The modules of a crate, without those that only tests have.
struct Tree {
    modules: BTreeMap<Name, Module>,
}

struct Module {
    children: Vec<String>,
    /// All that it names within the crate.
    paths: Vec<Name>,
}

impl Tree {
    fn of_product() -> Self {
        Self::read(&|name| {
            let path = Path::new(env!("CARGO_MANIFEST_DIR"))
                .join("src")
                .join(name.join("/"));
            let files = [
                path.join("lib.rs"),
                path.join("mod.rs"),
                path.with_extension("rs"),
            ];
            files
                .iter()
                .find_map(|file| fs::read_to_string(file).ok())
                .unwrap()
        })
    }

    fn read(text_of: &dyn Fn(&Name) -> String) -> Self {
        let unbuilt =
            Regex::new(r"(?m)^\s*//.*|^#\[cfg\(test\)\]\n(#.*\n)*.*mod \w+(;|(?s: \{.*?\n\}))")
                .unwrap();
        // The names of earlier releases point wherever their items have moved to.
        let deprecated = Regex::new(r"(?m)^(mod deprecated|pub use .*deprecated::[^;]*);").unwrap();
        let declared = Regex::new(r"(?m)^(?:pub\S* )?mod (\w+);").unwrap();
        let group = Regex::new(r"([\w:]+)::\{([^{}]*)\}").unwrap();
        let path = Regex::new(r"\w+(::\w+)+").unwrap();
        let spread = |found: &Captures<'_>| -> String {
            let items = found[2]
                .split(',')
                .map(str::trim)
                .filter(|item| !item.is_empty());
            items
                .map(|item| format!("{}::{item},", &found[1]))
                .collect()
        };

        let (mut modules, mut unread) = (BTreeMap::new(), vec![Name::new()]);
        while let Some(name) = unread.pop() {
            let mut text = unbuilt.replace_all(&text_of(&name), "").into_owned();
            text = deprecated.replace_all(&text, "").into_owned();
            while group.is_match(&text) {
                text = group.replace_all(&text, spread).into_owned();
            }
            let children: Vec<String> = declared
                .captures_iter(&text)
                .map(|found| found[1].to_owned())
                .collect();
            let paths = path
                .find_iter(&text)
                .filter_map(|found| absolute(&name, &children, found.as_str()))
                .collect();
            unread.extend(
                children
                    .iter()
                    .map(|child| [name.clone(), vec![child.clone()]].concat()),
            );
            modules.insert(name, Module { children, paths });
        }
        Self { modules }
    }

    /// The module that defines what a path names, behind any `pub use`.
    fn home<'a>(&'a self, path: &'a [String]) -> &'a [String] {
        let depth = (0..=path.len())
            .rfind(|depth| self.modules.contains_key(&path[..*depth]))
            .unwrap();
        let (module, item) = (&path[..depth], path.get(depth));
        let is_source = |other: &&Name| {
            other.len() > depth + 1 && other.starts_with(module) && other.last() == item
        };
        self.modules[module]
            .paths
            .iter()
            .find(is_source)
            .map_or(module, |source| self.home(source))
    }

    /// Which module imports which of its siblings. What a folder's files import, the folder imports.
    fn imports(&self) -> BTreeSet<(Name, Name)> {
        let named = self
            .modules
            .iter()
            .flat_map(|(name, module)| module.paths.iter().map(move |path| (name, path)));
        let siblings = named.filter_map(|(from, path)| {
            let to = self.home(path);
            let fork = from.iter().zip(to).position(|(one, other)| one != other)?;
            Some((from[..=fork].to_vec(), to[..=fork].to_vec()))
        });
        siblings.collect()
    }

    /// The modules whose imports lead back to themselves.
    fn circling(&self) -> Vec<String> {
        let imports = self.imports();
        let leads_back = |start: &&Name| {
            let (mut reached, mut next) = (BTreeSet::new(), vec![*start]);
            while let Some(name) = next.pop() {
                next.extend(
                    imports
                        .iter()
                        .filter(|(from, to)| from == name && reached.insert(to))
                        .map(|(_, to)| to),
                );
            }
            reached.contains(start)
        };
        self.modules
            .keys()
            .filter(leads_back)
            .map(|name| name.join("::"))
            .collect()
    }
}

/// `None` for a path that begins outside the crate, or at something that was imported.
fn absolute(module: &Name, children: &[String], path: &str) -> Option<Name> {
    let first = path.split("::").next()?;
    if !["crate", "super", "self"].contains(&first) && children.iter().all(|child| child != first) {
        return None;
    }
    let mut name = module.clone();
    for step in path.split("::") {
        match step {
            "crate" => name.clear(),
            "super" => drop(name.pop()),
            "self" => {}
            other => name.push(other.to_owned()),
        }
    }
    Some(name)
}
