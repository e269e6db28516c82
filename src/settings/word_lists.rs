//! Word lists. The operator registers a file under a name, and agents pick by that name alone.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::SettingsError;
use crate::model::text::quoted;

pub const PATHS: &str = include_str!("../../data/paths.txt");
pub const BUILT_IN: &str = "built-in";
pub const MAX_WORDS: usize = 1_000_000;

/// Returns the words of a registered list, or those of `built_in` if `name` is `built-in`.
pub fn load(home: &Path, name: &str, built_in: &str) -> Result<Vec<String>, SettingsError> {
    if name == BUILT_IN {
        return parse(built_in);
    }
    let unknown = |_| {
        SettingsError(format!(
            "no word list is registered as `{name}`; the operator adds one with `vedette wordlist \
             add`"
        ))
    };
    parse(&std::fs::read_to_string(file(home, name)?).map_err(unknown)?)
}

/// Stores a copy of a list in the home, and returns its number of words.
pub fn register(home: &Path, name: &str, text: &str) -> Result<usize, SettingsError> {
    let (path, words) = (file(home, name)?, parse(text)?);
    if words.is_empty() {
        return Err(SettingsError(
            "the file has no words; put one on each line".into(),
        ));
    }
    let written = std::fs::create_dir_all(home.join(FOLDER)).and_then(|()| {
        // The file is replaced atomically, so that a failure keeps the earlier list.
        let draft = tempfile::NamedTempFile::new_in(home)?;
        std::fs::write(&draft, words.join("\n"))?;
        Ok(draft.persist(&path).map(drop)?)
    });
    written.map_err(|error| SettingsError(format!("cannot write {}: {error}", path.display())))?;
    Ok(words.len())
}

pub fn registered(home: &Path) -> Vec<String> {
    let files = std::fs::read_dir(home.join(FOLDER))
        .into_iter()
        .flatten()
        .flatten();
    let mut names: Vec<String> = files
        .filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".txt")?.to_owned()))
        .collect();
    names.sort();
    names.insert(0, BUILT_IN.to_owned());
    names
}

/// Splits text into unique words at lines, commas, semicolons and tabs. Comments and phrases are
/// skipped.
fn parse(text: &str) -> Result<Vec<String>, SettingsError> {
    let lines = text
        .split(['\n', '\r'])
        .filter_map(|line| line.split('#').next());
    let cells = lines.flat_map(|line| line.split([',', ';', '\t']));
    let words = cells
        .map(|cell| cell.trim_matches(|c: char| c.is_whitespace() || "\u{feff}\"'".contains(c)));
    let mut seen = HashSet::new();
    let kept = words.filter(|word| {
        !word.is_empty() && !word.contains(' ') && !word.starts_with("sep=") && seen.insert(*word)
    });
    let words: Vec<String> = kept.take(MAX_WORDS + 1).map(str::to_owned).collect();
    if words.len() > MAX_WORDS {
        return Err(SettingsError(format!(
            "a word list holds at most {MAX_WORDS} words"
        )));
    }
    Ok(words)
}

fn file(home: &Path, name: &str) -> Result<PathBuf, SettingsError> {
    let plain = (1..=64).contains(&name.len())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if !plain || name == BUILT_IN {
        return Err(SettingsError(format!(
            "{} cannot name a word list; use letters, digits, `-` and `_`",
            quoted(name)
        )));
    }
    Ok(home.join(FOLDER).join(format!("{name}.txt")))
}

const FOLDER: &str = "wordlists";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registered_list_reads_back_clean() {
        let home = tempfile::tempdir().unwrap();
        register(
            home.path(),
            "mine",
            "\u{feff}My word list\r\n# staff\r\nwww\r\n\r\n\"api\";www\r\n",
        )
        .unwrap();
        assert_eq!(load(home.path(), "mine", "").unwrap(), ["www", "api"]);
        assert_eq!(registered(home.path()), ["built-in", "mine"]);
    }

    #[test]
    fn a_name_is_never_a_path() {
        assert!(
            load(Path::new("/"), "../etc/passwd", "")
                .unwrap_err()
                .0
                .contains("cannot name")
        );
    }
}
