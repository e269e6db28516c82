//! Refuses JSON whose parsed tree would take far more memory than its text, before parsing it.
//!
//! Two bytes of text, such as `0,`, become about a hundred in a tree, and an object takes five
//! times that.

/// The maximum number of values in a client's request or message.
pub(crate) const REQUEST: usize = 150_000;
/// The maximum number of values in a document that a target serves.
pub(crate) const FROM_TARGET: usize = 400_000;
/// The maximum number of values in an imported record, or in one page of a provider's response.
pub(crate) const RECORD: usize = 1_000_000;

#[derive(Debug, thiserror::Error)]
#[error("the JSON holds more than {0} values, where an object counts as five")]
pub(crate) struct TooManyValues(usize);

/// Fails if `text` holds more than `limit` values.
pub(crate) fn check_size(text: &[u8], limit: usize) -> Result<(), TooManyValues> {
    if text.len() * VALUES_PER_OBJECT < limit {
        return Ok(());
    }
    let (mut values, mut is_in_string, mut is_escaped) = (0, false, false);
    for byte in text {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'"' => is_in_string = !is_in_string,
            b'\\' => is_escaped = is_in_string,
            _ if is_in_string => {}
            b',' => values += 1,
            // A list has room for four values as soon as it holds one.
            b'[' => values += 4,
            b'{' => values += VALUES_PER_OBJECT,
            _ => {}
        }
        if values > limit {
            return Err(TooManyValues(limit));
        }
    }
    Ok(())
}

/// Parses a target's document. Returns `None` if it is not JSON or holds too many values.
pub(crate) fn from_target(text: &[u8]) -> Option<serde_json::Value> {
    check_size(text, FROM_TARGET)
        .ok()
        .and_then(|()| serde_json::from_slice(text).ok())
}

const VALUES_PER_OBJECT: usize = 5;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn many_small_values_are_refused() {
        for item in ["0", "{}", "[0]", r#""\\""#] {
            let list = |items: usize| format!("[{}]", vec![item; items].join(","));
            assert!(check_size(list(100).as_bytes(), 1000).is_ok(), "{item}");
            assert!(check_size(list(1001).as_bytes(), 1000).is_err(), "{item}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn nothing_inside_a_string_counts(text in r#"[,\[{"\\a]{0,200}"#) {
            prop_assert!(check_size(serde_json::json!([text, text]).to_string().as_bytes(), 5).is_ok());
        }
    }
}
