//! A TCP listener on loopback, on which the scanner proxy and the servers in `loopback` are built.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

/// A server on 127.0.0.1. Dropping it closes the listener and every connection.
pub struct TcpServer {
    pub port: u16,
    connections: Arc<AtomicUsize>,
    _accept_task: AbortOnDropHandle<()>,
}

impl TcpServer {
    /// Listens on a port that the system chooses, and runs `handler` as a task for each connection.
    pub async fn start<F>(handler: impl Fn(TcpStream) -> F + Send + 'static) -> io::Result<Self>
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        let connections = Arc::new(AtomicUsize::new(0));
        let count = connections.clone();
        let accept_task = tokio::spawn(async move {
            let mut handlers = JoinSet::new();
            loop {
                if let Ok((stream, _)) = listener.accept().await {
                    count.fetch_add(1, Ordering::Relaxed);
                    handlers.spawn(handler(stream));
                }
                // Finished tasks are collected so that the set does not grow without bound.
                while handlers.try_join_next().is_some() {}
            }
        });
        Ok(Self {
            port,
            connections,
            _accept_task: AbortOnDropHandle::new(accept_task),
        })
    }

    /// Returns how many connections it has accepted.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }
}
