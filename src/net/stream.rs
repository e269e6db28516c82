//! A connection that the gate opened, with or without TLS.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::gate::Lane;
use super::socket::dial;
use super::{Gate, NetError, Target};
use crate::scope::{Refusal, Rules};

pub(super) trait Transport: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Transport for T {}

pub struct Stream {
    pub(super) transport: Box<dyn Transport>,
    pub(super) gate: Arc<Gate>,
    pub(super) target: Target,
    pub(super) port: u16,
    /// Whether it is TLS with a trusted certificate for the host that was asked for.
    pub(super) has_proved_name: bool,
    /// Keeps the address's polite caps in force while the connection is open.
    pub(super) _lane: Arc<Lane>,
}

impl Gate {
    /// Opens a connection. Its time-out starts once the token is granted.
    pub async fn connect(self: &Arc<Self>, target: &Target, port: u16) -> Result<Stream, NetError> {
        let lane = self.lane(target.address());
        let patience = self.connect_timeout();
        loop {
            let (judge, policy) = (|rules: &Rules| rules.check_port(target.route(), port), self.policy());
            judge(&policy.rules)?;
            self.admit(&lane, &policy, judge).await?;
            if let Some(socket) = dial(SocketAddr::new(target.address(), port), patience).await? {
                // Without it a request is only slower.
                let _ = socket.set_nodelay(true);
                return Ok(Stream {
                    transport: Box::new(socket),
                    gate: self.clone(),
                    target: target.clone(),
                    port,
                    has_proved_name: false,
                    _lane: lane,
                });
            }
        }
    }
}

impl Stream {
    /// Sends bytes of any protocol but HTTP, whose paths the gate must see: that goes through `http::Client`.
    pub async fn send(&mut self, bytes: &[u8]) -> Result<(), NetError> {
        let policy = self.gate.policy_in_window().await;
        policy.rules.check_port(self.target.route(), self.port)?;
        if policy.rules.is_url_only(&self.target.host(), self.port) {
            return Err(Refusal::Path.into());
        }
        Ok(tokio::time::timeout(self.gate.connect_timeout(), self.transport.write_all(bytes)).await??)
    }

    /// The next bytes to arrive, 16 KB at most.
    pub async fn receive(&mut self, patience: Duration) -> Result<Vec<u8>, NetError> {
        let mut bytes = Vec::with_capacity(16 * 1024);
        match tokio::time::timeout(patience, self.transport.read_buf(&mut bytes)).await?? {
            0 => Err(NetError::Broken),
            _ => Ok(bytes),
        }
    }

    /// Sends, and gives the first bytes of the reply.
    pub async fn exchange(&mut self, bytes: &[u8]) -> Result<Vec<u8>, NetError> {
        self.send(bytes).await?;
        self.receive(self.gate.connect_timeout()).await
    }

    /// Gathers bytes until `read` can make something of them. `patience` is for them all, and 64 KB is the most.
    pub async fn gather<T>(&mut self, patience: Duration, read: impl Fn(&[u8]) -> Option<T>) -> Result<T, NetError> {
        let gathering = async {
            let mut bytes = Vec::new();
            while bytes.len() < MAX_GATHERED {
                bytes.extend(self.receive(patience).await?);
                if let Some(whole) = read(&bytes) {
                    return Ok(whole);
                }
            }
            Err(NetError::Protocol)
        };
        tokio::time::timeout(patience, gathering).await?
    }

    /// Sends, and gathers the reply until `read` can make something of it.
    pub async fn ask<T>(&mut self, question: &[u8], read: impl Fn(&[u8]) -> Option<T>) -> Result<T, NetError> {
        self.send(question).await?;
        self.gather(self.gate.connect_timeout(), read).await
    }
}

const MAX_GATHERED: usize = 64 * 1024;
