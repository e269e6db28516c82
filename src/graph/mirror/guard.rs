//! Rejects Cypher that a read transaction would allow, but that reaches beyond the graph.
//!
//! The guard need not parse a query. It only has to agree with Neo4j on where string literals begin
//! and end. It therefore also rejects everything on which the two could disagree: comments, Unicode
//! escapes, and non-ASCII characters outside string literals.

use std::str::FromStr;

use super::MirrorError;

/// A single statement that has no `LOAD CSV`, procedure call, plugin function or server command.
#[derive(Clone, Debug)]
pub struct ReadQuery(pub(super) String);

#[derive(Debug, PartialEq, Eq)]
enum CypherToken {
    /// A keyword, name or number, in lower case.
    Word(String),
    /// A name in backticks.
    QuotedName,
    StringLiteral,
    Symbol(char),
}

impl FromStr for ReadQuery {
    type Err = MirrorError;

    fn from_str(text: &str) -> Result<Self, MirrorError> {
        let text = text.trim().trim_end_matches(';');
        tokens(text)
            .and_then(|tokens| check(&tokens))
            .map_err(|why| MirrorError::Query(why.to_owned()))?;
        Ok(Self(text.to_owned()))
    }
}

fn tokens(text: &str) -> Result<Vec<CypherToken>, &'static str> {
    if text.contains("\\u") || text.contains("\\U") {
        return Err("Unicode escapes are not allowed; write the character itself");
    }
    let (mut tokens, mut rest) = (Vec::new(), text.chars().peekable());
    while let Some(first) = rest.next() {
        match first {
            ' ' | '\t' | '\r' | '\n' => {}
            '\'' | '"' | '`' => {
                loop {
                    match rest.next().ok_or("a quote is not closed")? {
                        '\\' if first == '`' => return Err("a name may not hold a backslash"),
                        '\\' => {
                            rest.next();
                        }
                        last if last == first => break,
                        _ => {}
                    }
                }
                tokens.push(if first == '`' {
                    CypherToken::QuotedName
                } else {
                    CypherToken::StringLiteral
                });
            }
            '/' if matches!(rest.peek(), Some('/' | '*')) => {
                return Err("comments are not allowed; leave them out");
            }
            ';' => return Err("give one statement"),
            _ if is_word(&first) => {
                let mut word = String::from(first);
                while let Some(letter) = rest.next_if(is_word) {
                    word.push(letter);
                }
                tokens.push(CypherToken::Word(word.to_ascii_lowercase()));
            }
            _ if first.is_ascii_graphic() && first != '\\' => {
                tokens.push(CypherToken::Symbol(first))
            }
            _ => return Err("outside quotes, write only plain ASCII"),
        }
    }
    Ok(tokens)
}

fn check(tokens: &[CypherToken]) -> Result<(), &'static str> {
    for (index, token) in tokens.iter().enumerate() {
        let (before, next) = (&tokens[..index], tokens.get(index + 1));
        match token {
            CypherToken::Word(word) => {
                // A keyword might follow a number with no space between.
                let is_keyword = |keyword: &str| {
                    word == keyword
                        || (word.starts_with(|c: char| c.is_ascii_digit())
                            && word.contains(keyword))
                };
                if is_keyword("call") && !matches!(next, Some(CypherToken::Symbol('{' | '('))) {
                    return Err("procedures are not allowed; CALL may only begin a subquery");
                }
                if REFUSED_KEYWORDS.into_iter().any(is_keyword) {
                    return Err(
                        "LOAD CSV, SHOW, TERMINATE, USE and IN TRANSACTIONS are not allowed; put \
                         a name that is spelt like one in backticks",
                    );
                }
            }
            CypherToken::Symbol('(') if is_plugin_function(before) => {
                return Err("only Cypher's own functions are allowed");
            }
            _ => {}
        }
    }
    match tokens.first() {
        Some(CypherToken::Word(word)) if OPENING_KEYWORDS.contains(&word.as_str()) => Ok(()),
        _ => Err(
            "the mirror is only read; begin with MATCH, OPTIONAL MATCH, UNWIND, WITH, \
             RETURN or a subquery",
        ),
    }
}

/// Returns whether the function name at the end of `tokens` could belong to a plugin. A plugin's
/// functions always have a namespace.
fn is_plugin_function(tokens: &[CypherToken]) -> bool {
    match tokens {
        [.., CypherToken::QuotedName]
        | [
            ..,
            CypherToken::Symbol('.'),
            _,
            CypherToken::Symbol('.'),
            CypherToken::Word(_),
        ] => true,
        [
            ..,
            CypherToken::Word(namespace),
            CypherToken::Symbol('.'),
            CypherToken::Word(_),
        ] => !BUILT_IN_NAMESPACES.contains(&namespace.as_str()),
        [
            ..,
            CypherToken::QuotedName,
            CypherToken::Symbol('.'),
            CypherToken::Word(_),
        ] => true,
        _ => false,
    }
}

fn is_word(c: &char) -> bool {
    c.is_ascii_alphanumeric() || *c == '_'
}

const OPENING_KEYWORDS: [&str; 6] = ["match", "optional", "unwind", "with", "return", "call"];
const REFUSED_KEYWORDS: [&str; 5] = ["load", "show", "terminate", "use", "transactions"];
const BUILT_IN_NAMESPACES: [&str; 7] = [
    "date",
    "datetime",
    "localdatetime",
    "time",
    "localtime",
    "duration",
    "point",
];

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn is_allowed(text: &str) -> bool {
        text.parse::<ReadQuery>().is_ok()
    }

    #[test]
    fn queries_as_people_write_them_are_allowed() {
        for text in [
            "match (u:Url) where u.value starts with 'https://' return count(u);\r\n",
            "MATCH (a) WHERE a.note = \"CALL it; LOAD CSV\" OR a.title = 'it\\'s 在庫' \
             RETURN a.`use`",
            "MATCH (a) CALL (a) { MATCH (a)-->(b) RETURN count(b) AS n } \
             RETURN n, duration.between(date(), date())",
        ] {
            assert!(is_allowed(text), "{text}");
        }
    }

    #[test]
    fn what_reaches_beyond_the_graph_is_refused_in_any_spelling() {
        for text in [
            "",
            "LOAD CSV FROM 'file:///a' AS line RETURN line",
            "WITH 1 AS a load\ncsv FROM 'file:///a' AS line RETURN line",
            "WITH 1 AS a WHERE a = 1LOAD CSV FROM 'file:///a' AS line RETURN line",
            "WITH 1 AS a \\u004cOAD CSV FROM 'file:///a' AS line RETURN line",
            "WITH 1 AS a /* ' */ CALL db.labels() /* ' */ RETURN 1",
            "WITH 1 AS a CALL\u{a0}db.labels() RETURN 1",
            "CALL `db`.`labels`()",
            "CALL { CALL db.labels YIELD label RETURN label } RETURN label",
            "RETURN apoc.text.join([], '')",
            "RETURN `apoc` . version ()",
            "SHOW USERS",
            "CALL { USE system RETURN 1 AS a } RETURN a",
            "RETURN 1; RETURN 2",
            "RETURN 'open",
        ] {
            assert!(!is_allowed(text), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_string_literal_hides_only_its_own_content(inner in "([ -t'\"`\\\\é]|CALL |//)*") {
            let escaped = inner.replace('U', "").replace('\\', "\\\\").replace('\'', "\\'");
            let text = format!("'{escaped}'");
            let plain = format!("RETURN {text}");
            let calling = format!("WITH {text} AS a CALL db.labels() RETURN {text}");
            prop_assert!(is_allowed(&plain) && !is_allowed(&calling));
        }

        #[test]
        fn an_unquoted_load_is_never_allowed(before in "[^'\"`]*", after in ".*") {
            let text = format!("WITH {before} LOAD CSV {after}");
            prop_assert!(!is_allowed(&text));
        }
    }
}
