//! Passes one checked request to the machine's own proxy (`HTTPS_PROXY`).
//!
//! That proxy connects to whatever host a request names. It must therefore receive the request that
//! was checked and nothing else, or a second request on the same connection could name any host.

use http::{HeaderName, HeaderValue, Method};
use tokio::io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use url::{Position, Url};

/// A request whose head was rebuilt, so that the upstream proxy can read it in only one way.
pub(super) struct UpstreamRequest {
    head: String,
    /// The length of the body, or `None` for a CONNECT.
    body_length: Option<u64>,
}

impl UpstreamRequest {
    /// Rebuilds `head` as a request for `url`, which is the destination that was checked.
    ///
    /// Returns `None` if the head is malformed, or if the body has no single stated length. In both
    /// cases the upstream proxy could disagree about where the request ends.
    pub(super) fn new(head: &[u8], url: &Url) -> Option<Self> {
        let mut lines = str::from_utf8(head)
            .ok()?
            .strip_suffix("\r\n\r\n")?
            .split("\r\n");
        let words: Vec<&str> = lines.next()?.split(' ').collect();
        let [method, _, version @ ("HTTP/1.0" | "HTTP/1.1")] = words[..] else {
            return None;
        };
        let is_tunnel = method.parse::<Method>().ok()? == Method::CONNECT;

        let mut headers = String::new();
        let mut content_length = None;
        for line in lines {
            let (name, value) = line.split_once(':')?;
            // Parsing rejects stray line breaks, which could hide a second request in the head.
            HeaderValue::from_str(value).ok()?;
            match name.parse::<HeaderName>().ok()?.as_str() {
                "transfer-encoding" => return None,
                "content-length" if content_length.is_some() => return None,
                "content-length" => content_length = Some(value.trim().parse::<u64>().ok()?),
                "host" | "connection" | "proxy-connection" | "keep-alive" | "upgrade" => {}
                _ => headers.push_str(&format!("{line}\r\n")),
            }
        }

        if is_tunnel {
            let authority = format!("{}:{}", url.host_str()?, url.port_or_known_default()?);
            let head =
                format!("CONNECT {authority} {version}\r\nHost: {authority}\r\n{headers}\r\n");
            return Some(Self {
                head,
                body_length: None,
            });
        }
        if let Some(length) = content_length {
            headers.push_str(&format!("Content-Length: {length}\r\n"));
        }
        let host = &url[Position::BeforeHost..Position::AfterPort];
        let target = format!(
            "{}://{host}{}",
            url.scheme(),
            &url[Position::BeforePath..Position::AfterQuery]
        );
        let head = format!(
            "{method} {target} {version}\r\nHost: {host}\r\n{headers}Connection: close\r\n\r\n"
        );
        Some(Self {
            head,
            body_length: Some(content_length.unwrap_or(0)),
        })
    }

    /// Sends the request to `upstream`, and passes the response back to `scanner`.
    pub(super) async fn relay<S: AsyncRead + AsyncWrite + Unpin>(
        self,
        scanner: S,
        mut upstream: S,
    ) -> Option<()> {
        upstream.write_all(self.head.as_bytes()).await.ok()?;
        match self.body_length {
            Some(length) => relay_body(scanner, upstream, length).await.ok(),
            None => relay_tunnel(scanner, upstream).await,
        }
    }
}

/// Reads the head of an HTTP message, including its blank line and not one byte more. Returns
/// `None` if the stream ends first, or if the head exceeds `MAX_HEAD_BYTES`.
pub(super) async fn read_head(stream: &mut (impl AsyncRead + Unpin)) -> Option<Vec<u8>> {
    let mut head = Vec::new();
    while head.len() < MAX_HEAD_BYTES {
        head.push(stream.read_u8().await.ok()?);
        if head.ends_with(b"\r\n\r\n") {
            return Some(head);
        }
    }
    None
}

/// Passes on `length` bytes of body, and passes back the response until the upstream proxy closes.
async fn relay_body<S: AsyncRead + AsyncWrite + Unpin>(
    scanner: S,
    upstream: S,
    length: u64,
) -> io::Result<()> {
    let (mut from_scanner, mut to_scanner) = io::split(scanner);
    let (mut from_upstream, mut to_upstream) = io::split(upstream);
    // The two directions run together, because a response may come before the body is complete.
    let sending = async {
        io::copy(&mut (&mut from_scanner).take(length), &mut to_upstream).await?;
        // Further bytes are discarded. Left unread, they would make closing the socket reset the
        // connection, and the scanner could lose its response.
        io::copy(&mut from_scanner, &mut io::sink()).await?;
        to_upstream.shutdown().await
    };
    let receiving = async {
        io::copy(&mut from_upstream, &mut to_scanner).await?;
        to_scanner.shutdown().await
    };
    tokio::pin!(receiving);
    tokio::select! {
        biased;
        _ = sending => receiving.await,
        result = &mut receiving => result,
    }
}

/// Joins the two streams if the upstream proxy accepts the CONNECT. After a refusal it would read
/// further bytes as a new request, so the connection ends there.
async fn relay_tunnel<S: AsyncRead + AsyncWrite + Unpin>(
    mut scanner: S,
    mut upstream: S,
) -> Option<()> {
    let response = read_head(&mut upstream).await?;
    scanner.write_all(&response).await.ok()?;
    let status = response.split(|byte| *byte == b' ').nth(1)?;
    if status.starts_with(b"2") {
        io::copy_bidirectional(&mut scanner, &mut upstream)
            .await
            .ok()?;
    }
    Some(())
}

const MAX_HEAD_BYTES: usize = 16 * 1024;

#[cfg(test)]
mod tests {
    use super::*;

    fn request(head: &str, url: &str) -> Option<UpstreamRequest> {
        UpstreamRequest::new(head.as_bytes(), &url.parse().unwrap())
    }

    #[test]
    fn a_request_whose_end_is_ambiguous_is_refused() {
        let headers = [
            "Transfer-Encoding: chunked",
            "Content-Length: 1\r\nContent-Length: 2",
            "Content-Length: 1, 2",
            "Content-Length : 1",
            "Accept: a\r\n Content-Length: 1",
            "Accept: a\n\nGET http://www.acme.test/ HTTP/1.1",
        ];
        for header in headers {
            let head = format!("POST http://names.example/ HTTP/1.1\r\n{header}\r\n\r\n");
            assert!(
                request(&head, "http://names.example/").is_none(),
                "{header}"
            );
        }
    }

    #[test]
    fn the_head_names_only_the_checked_host_and_keeps_the_proxy_password() {
        let head = "GET http://names.example/a?b HTTP/1.1\r\nHost: www.acme.test\r\n\
                    Proxy-Connection: keep-alive\r\nProxy-Authorization: Basic YTpi\r\n\r\n";
        let expected = "GET http://names.example/a?b HTTP/1.1\r\nHost: names.example\r\n\
                        Proxy-Authorization: Basic YTpi\r\nConnection: close\r\n\r\n";
        assert_eq!(
            request(head, "http://names.example/a?b").unwrap().head,
            expected
        );
    }

    #[tokio::test]
    async fn a_tunnel_carries_bytes_only_after_the_upstream_proxy_accepts_it() {
        let head = "CONNECT names.example:443 HTTP/1.1\r\nHost: names.example:443\r\n\r\n";
        for (status, passed_on) in [
            ("200 OK", "more"),
            ("407 Proxy Authentication Required", ""),
        ] {
            let ((mut scanner, inner), (mut upstream, outer)) =
                (io::duplex(1024), io::duplex(1024));
            let response = format!("HTTP/1.1 {status}\r\n\r\n");
            for (stream, bytes) in [(&mut scanner, "more"), (&mut upstream, response.as_str())] {
                stream.write_all(bytes.as_bytes()).await.unwrap();
                stream.shutdown().await.unwrap();
            }
            request(head, "https://names.example")
                .unwrap()
                .relay(inner, outer)
                .await
                .unwrap();

            let (mut sent, mut returned) = (String::new(), String::new());
            upstream.read_to_string(&mut sent).await.unwrap();
            scanner.read_to_string(&mut returned).await.unwrap();
            assert_eq!((sent, returned), (format!("{head}{passed_on}"), response));
        }
    }
}
