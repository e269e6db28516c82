//! How alike two pages are.

use std::collections::HashSet;

/// The share of words, from 0 to 1, that two texts have in common. Words with digits are left out,
/// since ids and dates differ between two fetches of one page.
pub fn of(one: &str, other: &str) -> f64 {
    let (one, other) = (words(one), words(other));
    let shared = one.intersection(&other).count();
    match one.len() + other.len() - shared {
        0 => 1.0,
        all => shared as f64 / all as f64,
    }
}

fn words(text: &str) -> HashSet<&str> {
    let tokens = text.split(|c: char| !c.is_alphanumeric());
    tokens.filter(|word| !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit())).take(20_000).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_do_not_make_pages_differ() {
        assert_eq!(of("Not found, request 4f9a", "Not found, request 77b1"), 1.0);
        assert_eq!(of("Welcome to the shop", "Welcome to nginx"), 0.4);
    }
}
