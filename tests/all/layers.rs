//! The shape of the source.

use std::fs;
use std::path::{Path, PathBuf};

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

#[test]
fn each_module_imports_only_from_those_above_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let library = fs::read_to_string(source.join("lib.rs")).unwrap();
    let order: Vec<&str> =
        library.lines().filter_map(|line| line.strip_prefix("pub mod ")?.strip_suffix(';')).collect();
    assert!(order.len() > 10);
    let import = regex::Regex::new(r"crate::(\w+)").unwrap();
    for (place, module) in order.iter().enumerate() {
        let is_product = |path: &PathBuf| {
            !["test", "real_servers"]
                .iter()
                .any(|word| path.strip_prefix(&source).unwrap().to_string_lossy().contains(word))
        };
        for path in files(&source.join(module)).into_iter().filter(is_product) {
            let text = fs::read_to_string(&path).unwrap();
            for used in import.captures_iter(text.split("#[cfg(test)]\nmod tests {").next().unwrap()) {
                assert!(!order[place + 1..].contains(&&used[1]), "{} imports {}", path.display(), &used[1]);
            }
        }
    }
}
