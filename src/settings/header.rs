//! Validated headers that the operator adds to requests to targets.

use std::fmt;
use std::str::FromStr;

use http::{HeaderName, HeaderValue};

/// A header's value. It must be printable ASCII; other text is refused rather than cleaned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeaderText(pub HeaderValue);

/// A header, written as `Name: value`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub name: HeaderName,
    pub value: HeaderText,
}

impl FromStr for HeaderText {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let printable =
            text.len() <= 8192 && text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
        let value = HeaderValue::from_str(text.trim())
            .ok()
            .filter(|_| printable);
        value
            .map(Self)
            .ok_or_else(|| "a header's value is at most 8,192 printable ASCII characters".into())
    }
}

impl FromStr for Header {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) = text
            .split_once(':')
            .ok_or("write a header as `Name: value`")?;
        let name: HeaderName = name
            .trim()
            .parse()
            .map_err(|_| "a header's name is letters, digits and hyphens")?;
        if [
            "host",
            "content-length",
            "transfer-encoding",
            "connection",
            "upgrade",
        ]
        .contains(&name.as_str())
        {
            return Err(format!("`{name}` steers the request, so it cannot be set"));
        }
        Ok(Self {
            name,
            value: value.parse()?,
        })
    }
}

impl fmt::Display for HeaderText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.to_str().unwrap_or_default())
    }
}

impl fmt::Display for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.value)
    }
}

crate::model::stored_as_text!(HeaderText);
crate::model::stored_as_text!(Header);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_cannot_carry_another() {
        assert_eq!(
            "X-Recon:  acme ".parse::<Header>().unwrap().to_string(),
            "x-recon: acme"
        );
        for text in ["X-A: b\r\nHost: other", "Host: other", "X A: b", "X-A"] {
            assert!(text.parse::<Header>().is_err(), "{text:?}");
        }
    }
}
