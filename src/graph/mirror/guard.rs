//! Refuses the Cypher that a read transaction would let through, and that reaches beyond the graph.
//!
//! It need not understand a query, only to agree with Neo4j on where texts begin and end. So all on which the two
//! could differ is refused too: comments, Unicode escapes, and characters outside ASCII that are not in a text.

use std::str::FromStr;

use super::MirrorError;

/// One statement with no `LOAD CSV`, procedure, plugin's function or command to the server.
#[derive(Clone, Debug)]
pub struct ReadQuery(pub(super) String);

#[derive(Debug, PartialEq, Eq)]
enum Token {
    /// In lower case.
    Word(String),
    /// A name in backticks.
    Quoted,
    Text,
    Sign(char),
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

fn tokens(text: &str) -> Result<Vec<Token>, &'static str> {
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
                        '\\' => drop(rest.next()),
                        last if last == first => break,
                        _ => {}
                    }
                }
                tokens.push(if first == '`' {
                    Token::Quoted
                } else {
                    Token::Text
                });
            }
            '/' if matches!(rest.peek(), Some('/' | '*')) => {
                return Err("comments are not allowed; leave them out");
            }
            ';' => return Err("give one statement"),
            _ if is_word(&first) => {
                let word = String::from_iter(
                    [first]
                        .into_iter()
                        .chain(std::iter::from_fn(|| rest.next_if(is_word))),
                );
                tokens.push(Token::Word(word.to_ascii_lowercase()));
            }
            _ if first.is_ascii_graphic() && first != '\\' => tokens.push(Token::Sign(first)),
            _ => return Err("outside quotes, write only plain ASCII"),
        }
    }
    Ok(tokens)
}

fn check(tokens: &[Token]) -> Result<(), &'static str> {
    for (place, token) in tokens.iter().enumerate() {
        let (before, next) = (&tokens[..place], tokens.get(place + 1));
        match token {
            Token::Word(word) => {
                // A keyword might follow a number with no space between.
                let is = |keyword: &str| {
                    word == keyword
                        || (word.starts_with(|c: char| c.is_ascii_digit())
                            && word.contains(keyword))
                };
                if is("call") && !matches!(next, Some(Token::Sign('{' | '('))) {
                    return Err("procedures are not allowed; CALL may only begin a subquery");
                }
                if REFUSED.into_iter().any(is) {
                    return Err(
                        "LOAD CSV, SHOW, TERMINATE, USE and IN TRANSACTIONS are not allowed; put a name that is spelt like one in backticks",
                    );
                }
            }
            Token::Sign('(') if is_foreign_function(before) => {
                return Err("only Cypher's own functions are allowed");
            }
            _ => {}
        }
    }
    match tokens.first() {
        Some(Token::Word(word)) if OPENINGS.contains(&word.as_str()) => Ok(()),
        _ => Err(
            "the mirror is only read; begin with MATCH, OPTIONAL MATCH, UNWIND, WITH, RETURN or a subquery",
        ),
    }
}

/// Whether the name that these tokens end in could be a plugin's. Those always have a namespace.
fn is_foreign_function(tokens: &[Token]) -> bool {
    match tokens {
        [.., Token::Quoted] | [.., Token::Sign('.'), _, Token::Sign('.'), Token::Word(_)] => true,
        [.., Token::Word(space), Token::Sign('.'), Token::Word(_)] => {
            !NAMESPACES.contains(&space.as_str())
        }
        [.., Token::Quoted, Token::Sign('.'), Token::Word(_)] => true,
        _ => false,
    }
}

fn is_word(c: &char) -> bool {
    c.is_ascii_alphanumeric() || *c == '_'
}

const OPENINGS: [&str; 6] = ["match", "optional", "unwind", "with", "return", "call"];
const REFUSED: [&str; 5] = ["load", "show", "terminate", "use", "transactions"];
const NAMESPACES: [&str; 7] = [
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
            "MATCH (a) WHERE a.note = \"CALL it; LOAD CSV\" OR a.title = 'it\\'s 在庫' RETURN a.`use`",
            "MATCH (a) CALL (a) { MATCH (a)-->(b) RETURN count(b) AS n } RETURN n, duration.between(date(), date())",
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
        fn a_text_hides_what_is_in_it_and_nothing_behind_it(inner in "([ -t'\"`\\\\é]|CALL |//)*") {
            let text = format!("'{}'", inner.replace('U', "").replace('\\', "\\\\").replace('\'', "\\'"));
            let (plain, calling) = (format!("RETURN {text}"), format!("WITH {text} AS a CALL db.labels() RETURN {text}"));
            prop_assert!(is_allowed(&plain) && !is_allowed(&calling));
        }

        #[test]
        fn nothing_that_holds_a_bare_load_is_allowed(before in "[^'\"`]*", after in ".*") {
            let text = format!("WITH {before} LOAD CSV {after}");
            prop_assert!(!is_allowed(&text));
        }
    }
}
