//! An HTTP response from a target, and the decoding of its body.

use std::borrow::Cow;
use std::io::Read;

use encoding_rs::Encoding;
use http::HeaderMap;
use url::Url;

/// An HTTP response whose body has been read.
#[derive(Clone, Debug)]
pub struct Response {
    /// The URL that was requested.
    pub url: Url,
    pub status: u16,
    pub headers: HeaderMap,
    /// The body, with its content encoding removed.
    pub body: Vec<u8>,
    /// False if the body was cut off by the size limit, the time limit or a broken connection.
    pub complete: bool,
}

impl Response {
    /// Returns the first value of a header.
    pub fn header(&self, name: &str) -> Option<Cow<'_, str>> {
        self.headers_named(name).next()
    }

    pub fn headers_named(&self, name: &str) -> impl Iterator<Item = Cow<'_, str>> + use<'_> {
        self.headers
            .get_all(name)
            .into_iter()
            .map(|value| String::from_utf8_lossy(value.as_bytes()))
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Returns the target of a redirect, or `None` if the response is not a redirect.
    pub fn location(&self) -> Option<Url> {
        self.url
            .join(
                &self
                    .header("location")
                    .filter(|_| (300..400).contains(&self.status))?,
            )
            .ok()
    }

    /// Returns the media type in lower case and without parameters, or an empty string if none was
    /// declared.
    pub fn media_type(&self) -> String {
        self.header("content-type")
            .unwrap_or_default()
            .split(';')
            .next()
            .unwrap_or_default()
            .trim()
            .to_lowercase()
    }

    /// Returns the charset that `Content-Type` declares.
    pub fn charset(&self) -> Option<&'static Encoding> {
        let media: mime::Mime = self.header("content-type")?.parse().ok()?;
        Encoding::for_label(media.get_param(mime::CHARSET)?.as_str().as_bytes())
    }

    pub fn text(&self) -> Cow<'_, str> {
        self.charset()
            .unwrap_or(encoding_rs::UTF_8)
            .decode(&self.body)
            .0
    }

    /// Returns a copy with at most `size` bytes of the body. The copy shares no buffer with the
    /// connection, so keeping it does not keep that memory.
    #[must_use]
    pub fn head(&self, size: usize) -> Self {
        let headers = self.headers.iter().filter_map(|(name, value)| {
            Some((
                name.clone(),
                http::HeaderValue::from_bytes(value.as_bytes()).ok()?,
            ))
        });
        Self {
            url: self.url.clone(),
            status: self.status,
            headers: headers.collect(),
            body: self.body.get(..size).unwrap_or(&self.body).to_vec(),
            complete: self.complete && self.body.len() <= size,
        }
    }

    /// Removes the content encoding, and truncates the body to `limit` bytes. Some devices declare
    /// an encoding but send plain bytes, so a body that does not decode is kept as it is.
    pub(super) fn decode(&mut self, limit: usize) {
        let mut decoded = Vec::new();
        // One extra byte shows whether the body exceeds the limit.
        let read_limit = limit as u64 + 1;
        let encoded = self.body.as_slice();
        // A decoding error only ends the body early. What was decoded before it is kept.
        let _ = match self
            .header("content-encoding")
            .unwrap_or_default()
            .trim()
            .to_lowercase()
            .as_str()
        {
            "gzip" | "x-gzip" => flate2::read::MultiGzDecoder::new(encoded)
                .take(read_limit)
                .read_to_end(&mut decoded),
            "deflate" => flate2::read::ZlibDecoder::new(encoded)
                .take(read_limit)
                .read_to_end(&mut decoded),
            _ => Ok(0),
        };
        if !decoded.is_empty() {
            self.body = decoded;
        }
        self.complete &= self.body.len() <= limit;
        self.body.truncate(limit);
    }
}

#[cfg(test)]
impl Response {
    /// Builds a complete response, for tests of code that reads one.
    pub(crate) fn made_up(
        url: &str,
        status: u16,
        headers: &[(&'static str, &str)],
        body: impl Into<Vec<u8>>,
    ) -> Self {
        let headers = headers
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect();
        Self {
            url: url.parse().unwrap(),
            status,
            headers,
            body: body.into(),
            complete: true,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn decoded(body: Vec<u8>) -> Response {
        let mut response =
            Response::made_up("http://a.test", 200, &[("content-encoding", "gzip")], body);
        response.decode(1000);
        response
    }

    #[test]
    fn a_decompression_bomb_stops_at_the_limit() {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packer.write_all(&vec![0; 100_000]).unwrap();
        let response = decoded(packer.finish().unwrap());
        assert_eq!((response.body.len(), response.complete), (1000, false));
    }

    #[test]
    fn a_body_that_is_not_encoded_as_declared_is_kept() {
        assert_eq!(
            decoded(b"<title>Camera</title>".to_vec()).text(),
            "<title>Camera</title>"
        );
    }
}
