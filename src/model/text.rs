//! Sanitises text from targets and users, so that it is safe to store and to show.

use std::io::Read;
use std::sync::LazyLock;

use regex::Regex;

/// Strips control and invisible characters, folds white space, and keeps at most `cap` characters.
pub fn clean(text: &str, cap: usize) -> String {
    static INVISIBLE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"[\p{Cc}\p{Cf}\p{Co}\p{Cn}\p{Default_Ignorable_Code_Point}\u{2800}--\s]")
    });
    let visible = INVISIBLE.replace_all(text, "");
    let words = visible
        .split_whitespace()
        .flat_map(|word| std::iter::once(' ').chain(word.chars()));
    let mut kept = words.skip(1);
    let mut cleaned: String = kept.by_ref().take(cap).collect();
    if kept.next().is_some() && cleaned.pop().is_some() {
        cleaned.push('…');
    }
    cleaned
}

/// Quotes what a user typed, for an error message.
pub fn quoted(text: &str) -> String {
    format!("`{}`", clean(text, 80))
}

/// Quotes one word for a POSIX shell.
pub fn shell_word(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "._-/:".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// Whether `text` fits `glob`, in which `*` stands for any run of characters.
pub fn glob_matches(glob: &str, text: &str) -> bool {
    let Some((head, tail)) = glob.split_once('*') else {
        return glob == text;
    };
    let (middle, end) = tail.rsplit_once('*').unwrap_or(("", tail));
    let Some(inner) = text
        .strip_prefix(head)
        .and_then(|rest| rest.strip_suffix(end))
    else {
        return false;
    };
    middle
        .split('*')
        .try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))
        .is_some()
}

/// Undoes percent-encoding, once.
pub fn percent_decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text)
        .decode_utf8_lossy()
        .into_owned()
}

/// Reads UTF-8, or the encoding that a byte order mark names, as valid UTF-8 without that mark.
pub fn in_utf8<R: Read>(bytes: R) -> impl Read + use<R> {
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    decoder
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .strip_bom(true)
        .build(bytes)
}

/// The lines of a built-in data file, without blanks and `#` comments.
pub fn data_lines(file: &str) -> impl Iterator<Item = &str> {
    file.lines()
        .filter_map(|line| line.split('#').next())
        .map(str::trim)
        .filter(|line| !line.is_empty())
}

/// Compiles a regular expression that is written in the source.
#[expect(clippy::expect_used, reason = "the pattern is a literal, never input")]
pub fn pattern(literal: &'static str) -> Regex {
    Regex::new(literal).expect("a built-in pattern is valid")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn hidden_characters_are_stripped() {
        assert_eq!(
            clean("\n Sign\u{200b} \u{202e}in\u{e0041}\u{1b}[0m\t now ", 50),
            "Sign in[0m now"
        );
        assert_eq!(clean("在庫管理", 3), "在庫…");
    }

    #[test]
    fn globs_match_whole_texts() {
        assert!(glob_matches("api-*", "api-"));
        assert!(glob_matches("a*b*c", "a-b-b-c"));
        assert!(!glob_matches("ab*ba", "aba"));
        assert!(!glob_matches("api", "api2"));
    }

    #[test]
    fn shell_words_stay_one_word() {
        assert_eq!(shell_word("acme.com"), "acme.com");
        assert_eq!(shell_word("*.acme.com"), "'*.acme.com'");
        assert_eq!(shell_word("a'; b"), r"'a'\''; b'");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn cleaned_text_is_capped_and_has_no_controls(text in ".*", cap in 0usize..40) {
            let cleaned = clean(&text, cap);
            prop_assert!(cleaned.chars().count() <= cap);
            prop_assert!(!cleaned.chars().any(char::is_control));
        }
    }
}
