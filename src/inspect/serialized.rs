//! Recognises serialized objects in a cookie's or a parameter's value. Nothing is ever
//! deserialized.

use std::io::Read;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::bytes::Regex;

/// Returns the format of the serialized object in a value, if it has one. The value may be
/// percent-encoded, in Base64 or hexadecimal, and gzipped.
pub fn format(value: &str) -> Option<&'static str> {
    let plain: Vec<u8> = percent_decode_str(value.trim_matches('"'))
        .take(MAX_BYTES)
        .collect();
    let decoded = [base64(&plain), hex::decode(&plain[..plain.len() & !1]).ok()];
    let unpacked = decoded
        .into_iter()
        .flatten()
        .map(|bytes| gunzipped(&bytes).unwrap_or(bytes));
    std::iter::once(plain).chain(unpacked).find_map(|bytes| {
        SIGNATURES
            .iter()
            .find(|(_, signature)| signature.is_match(&bytes))
            .map(|(format, _)| *format)
    })
}

/// Returns the name of every format that can be recognised.
pub fn formats() -> impl Iterator<Item = &'static str> {
    SIGNATURES.iter().map(|(format, _)| *format)
}

/// Decodes the Base64 at the start of a value, in the standard or the URL-safe alphabet. The rest
/// is ignored, because a signature may follow.
fn base64(value: &[u8]) -> Option<Vec<u8>> {
    let standard = value.iter().map(|byte| match byte {
        b'-' | b' ' => '+',
        b'_' => '/',
        other => char::from(*other),
    });
    let mut text: String = standard
        .take_while(|c| c.is_ascii_alphanumeric() || "+/".contains(*c))
        .collect();
    text.truncate(text.len() & !3);
    openssl::base64::decode_block(&text).ok()
}

fn gunzipped(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut head = Vec::new();
    // A truncated value ends in an error, but the bytes decoded before it are still usable.
    let _ = flate2::read::GzDecoder::new(bytes)
        .take(256)
        .read_to_end(&mut head);
    (!head.is_empty()).then_some(head)
}

/// The signature of each format. Each is long enough that a random token does not match by chance.
static SIGNATURES: LazyLock<Vec<(&str, Regex)>> = LazyLock::new(|| {
    let table = [
        ("Java", r"\A\xac\xed\x00\x05[\x70-\x7e]"),
        ("Java XML", r#"<java\s[^>]*class="java\.beans\.XMLDecoder""#),
        (
            "PHP",
            r#"\A(?:[OC]:\d+:"[\w\\]+":\d+:\{|a:\d+:\{[is]:\d+[:;])"#,
        ),
        (
            "Python pickle",
            r"\A(?:\x80[\x04\x05]\x95.{3}\x00{5}|\x80[\x02\x03](?:[}\]]q[\x00\x01]|c[\w.]{2,}\n)|\(dp[01]\n)",
        ),
        (
            ".NET BinaryFormatter",
            r"\A\x00\x01\x00\x00\x00\xff\xff\xff\xff",
        ),
        (
            "Ruby Marshal",
            r#"\A\x04\x08(?:[{\[].(?:I"|:).\w{2}|o:.[A-Z]\w{2})"#,
        ),
        ("node-serialize", r"_\$\$ND_FUNC\$\$_"),
        (
            "JSON with .NET types",
            r#""\$type"\s*:\s*"[\w.`+]+, ?[\w.]+"#,
        ),
        (
            "JSON with Java types",
            r#""@(?:class|type)"\s*:\s*"(?:java|com|org)\.[\w.$]+""#,
        ),
        ("YAML with object tags", r"!!python/object|!ruby/object:"),
    ];
    let compiled = table
        .map(|(format, signature)| Some((format, Regex::new(&format!("(?s-u){signature}")).ok()?)));
    compiled.into_iter().flatten().collect()
});

const MAX_BYTES: usize = 2048;

#[cfg(test)]
mod tests {
    use std::io::Write;

    use openssl::base64::encode_block;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_encoding_is_seen_through() {
        let java = b"\xac\xed\x00\x05sr\x00\x11java.util.HashMap";
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packer.write_all(java).unwrap();
        for value in [
            encode_block(java),
            hex::encode(java),
            encode_block(&packer.finish().unwrap()),
        ] {
            assert_eq!(format(&value), Some("Java"), "{value}");
        }
        assert_eq!(format("O%3A4%3A%22User%22%3A1%3A%7B"), Some("PHP"));
        assert_eq!(
            format(&encode_block(b"\x80\x04\x95\x0a\0\0\0\0\0\0\0}\x94.")),
            Some("Python pickle")
        );
        assert_eq!(
            format(&format!(
                "{}--9f",
                encode_block(b"\x04\x08{\x06I\"\x0fsession_id")
            )),
            Some("Ruby Marshal")
        );
        assert_eq!(SIGNATURES.len(), 10);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_random_token_is_no_object(bytes in prop::collection::vec(any::<u8>(), 0..60), text in ".{0,40}") {
            prop_assert_eq!([format(&encode_block(&bytes)), format(&hex::encode(&bytes)), format(&text)], [None; 3]);
        }
    }
}
