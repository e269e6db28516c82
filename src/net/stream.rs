//! A TCP connection through the gate, with or without TLS.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::gate::AddressLimits;
use super::socket::dial;
use super::{Gate, NetError, Target};
use crate::scope::{Refusal, Rules};

pub(super) trait Transport: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Transport for T {}

/// An open connection to a target. Each write is checked against the current scope.
pub struct Stream {
    pub(super) transport: Box<dyn Transport>,
    pub(super) gate: Arc<Gate>,
    pub(super) target: Target,
    pub(super) port: u16,
    /// Whether the connection uses TLS with a trusted certificate for the requested host.
    pub(super) is_name_verified: bool,
    /// Keeps the address's rate limits alive while the connection is open.
    pub(super) _limits: Arc<AddressLimits>,
}

impl Gate {
    /// Opens a connection. The timeout starts only once the rate limits have let it through.
    pub async fn connect(self: &Arc<Self>, target: &Target, port: u16) -> Result<Stream, NetError> {
        let limits = self.limits(target.address());
        let timeout = self.connect_timeout();
        loop {
            let (check, policy) = (
                |rules: &Rules| rules.check_port(target.route(), port),
                self.policy(),
            );
            check(&policy.rules)?;
            self.admit(&limits, &policy, check).await?;
            if let Some(socket) = dial(SocketAddr::new(target.address(), port), timeout).await? {
                // A failure here only makes requests slower.
                let _ = socket.set_nodelay(true);
                return Ok(Stream {
                    transport: Box::new(socket),
                    gate: self.clone(),
                    target: target.clone(),
                    port,
                    is_name_verified: false,
                    _limits: limits,
                });
            }
        }
    }
}

impl Stream {
    /// Sends bytes of any protocol except HTTP. HTTP must go through `http::Client`, so that the
    /// gate can check each path.
    pub async fn send(&mut self, bytes: &[u8]) -> Result<(), NetError> {
        let policy = self.gate.wait_for_policy().await;
        policy.rules.check_port(self.target.route(), self.port)?;
        if policy.rules.is_url_only(&self.target.host(), self.port) {
            return Err(Refusal::Path.into());
        }
        Ok(
            tokio::time::timeout(self.gate.connect_timeout(), self.transport.write_all(bytes))
                .await??,
        )
    }

    /// Returns the next bytes that arrive, at most 16 KB.
    pub async fn receive(&mut self, timeout: Duration) -> Result<Vec<u8>, NetError> {
        let mut bytes = Vec::with_capacity(16 * 1024);
        match tokio::time::timeout(timeout, self.transport.read_buf(&mut bytes)).await?? {
            0 => Err(NetError::Broken),
            _ => Ok(bytes),
        }
    }

    /// Sends `bytes`, and returns the first bytes of the response.
    pub async fn exchange(&mut self, bytes: &[u8]) -> Result<Vec<u8>, NetError> {
        self.send(bytes).await?;
        self.receive(self.gate.connect_timeout()).await
    }

    /// Reads until `parse` accepts the bytes so far. Fails after 64 KB, or once `timeout` has
    /// passed in total.
    pub async fn read_until<T>(
        &mut self,
        timeout: Duration,
        parse: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<T, NetError> {
        let reading = async {
            let mut bytes = Vec::new();
            while bytes.len() < MAX_BUFFERED_BYTES {
                bytes.extend(self.receive(timeout).await?);
                if let Some(parsed) = parse(&bytes) {
                    return Ok(parsed);
                }
            }
            Err(NetError::Protocol)
        };
        tokio::time::timeout(timeout, reading).await?
    }

    /// Sends `bytes`, and reads the response until `parse` accepts it.
    pub async fn request<T>(
        &mut self,
        bytes: &[u8],
        parse: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<T, NetError> {
        self.send(bytes).await?;
        self.read_until(self.gate.connect_timeout(), parse).await
    }
}

const MAX_BUFFERED_BYTES: usize = 64 * 1024;
