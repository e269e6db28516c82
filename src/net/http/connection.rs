//! One open HTTP/1.1 or HTTP/2 connection.

use std::sync::Arc;

use bytes::Bytes;
use http::header::HOST;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio_util::task::AbortOnDropHandle;
use url::{Position, Url};

use crate::net::{NetError, Stream};

pub(super) struct Connection {
    sender: Sender,
    /// Whether the server showed a trusted certificate for the requested host.
    pub(super) is_name_verified: bool,
    /// The task that drives the socket. Dropping the last handle closes it, so a stopped run sends
    /// nothing more.
    driver: Arc<AbortOnDropHandle<hyper::Result<()>>>,
}

enum Sender {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

impl Connection {
    pub(super) async fn open(stream: Stream, http2: bool) -> Result<Self, NetError> {
        let (io, is_name_verified) = (TokioIo::new(stream.transport), stream.is_name_verified);
        let (sender, driver) = if http2 {
            let mut builder = http2::Builder::new(TokioExecutor::new());
            let (sender, driver) = builder
                .max_header_list_size(MAX_HEADER_BYTES)
                .initial_stream_window_size(512 * 1024)
                .handshake(io)
                .await?;
            (Sender::Http2(sender), tokio::spawn(driver))
        } else {
            let mut builder = http1::Builder::new();
            builder
                .title_case_headers(true)
                .ignore_invalid_headers_in_responses(true)
                .allow_spaces_after_header_name_in_responses(true)
                .allow_obsolete_multiline_headers_in_responses(true)
                .max_headers(256)
                .max_buf_size(MAX_HEADER_BYTES as usize);
            let (sender, driver) = builder.handshake(io).await?;
            (Sender::Http1(sender), tokio::spawn(driver))
        };
        Ok(Self {
            sender,
            is_name_verified,
            driver: Arc::new(AbortOnDropHandle::new(driver)),
        })
    }

    /// Returns another handle to an HTTP/2 connection, or `None` for HTTP/1, which cannot be
    /// shared.
    pub(super) fn clone_http2(&self) -> Option<Self> {
        let Sender::Http2(sender) = &self.sender else {
            return None;
        };
        Some(Self {
            sender: Sender::Http2(sender.clone()),
            driver: self.driver.clone(),
            ..*self
        })
    }

    pub(super) fn is_same_connection(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.driver, &other.driver)
    }

    pub(super) fn is_http2(&self) -> bool {
        matches!(self.sender, Sender::Http2(_))
    }

    pub(super) fn is_closed(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender) => sender.is_closed(),
            Sender::Http2(sender) => sender.is_closed(),
        }
    }

    pub(super) async fn send(
        &mut self,
        url: &Url,
        mut request: http::Request<Full<Bytes>>,
    ) -> Result<http::Response<Incoming>, NetError> {
        let from = if self.is_http2() {
            Position::BeforeScheme
        } else {
            Position::BeforePath
        };
        *request.uri_mut() = url[from..Position::AfterQuery]
            .parse()
            .map_err(|_| NetError::Protocol)?;
        match &mut self.sender {
            Sender::Http1(sender) => {
                let host = url[Position::BeforeHost..Position::AfterPort]
                    .parse()
                    .map_err(|_| NetError::Protocol)?;
                // The headers are rebuilt so that `Host` comes first.
                let others = std::mem::take(request.headers_mut());
                request.headers_mut().insert(HOST, host);
                request.headers_mut().extend(others);
                sender.ready().await?;
                Ok(sender.send_request(request).await?)
            }
            Sender::Http2(sender) => {
                sender.ready().await?;
                Ok(sender.send_request(request).await?)
            }
        }
    }
}

impl From<hyper::Error> for NetError {
    fn from(error: hyper::Error) -> Self {
        if error.is_parse() {
            Self::Protocol
        } else {
            Self::Broken
        }
    }
}

const MAX_HEADER_BYTES: u32 = 128 * 1024;
