//! A mock source of names on loopback, in HackerTarget's format, that responds only when the test
//! releases it.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::watch;
use vedette::loopback::TcpServer;
use vedette::sources;

pub(crate) struct Provider {
    server: TcpServer,
    /// The body to send, or `None` while responses are held back.
    response_body: watch::Sender<Option<String>>,
}

impl Provider {
    pub(crate) async fn new() -> Self {
        let (response_body, receiver) = watch::channel(None::<String>);
        let server = TcpServer::start(move |mut stream| {
            let mut receiver = receiver.clone();
            async move {
                stream.read(&mut [0; 4096]).await.map(drop)?;
                let body = receiver
                    .wait_for(Option::is_some)
                    .await
                    .ok()
                    .and_then(|body| body.clone());
                let body = body.unwrap_or_default();
                let head = format!(
                    "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}",
                    body.len()
                );
                stream
                    .write_all(format!("{head}\r\n\r\n{body}").as_bytes())
                    .await
            }
        });
        Self {
            server: server.await.unwrap(),
            response_body,
        }
    }

    /// Responds from now on with these labels below `acme.test`.
    pub(crate) fn release(&self, labels: &[&str]) {
        self.response_body.send_replace(Some(
            labels
                .iter()
                .map(|label| format!("{label}.acme.test,127.0.0.1\n"))
                .collect(),
        ));
    }

    pub(crate) fn hold(&self) {
        self.response_body.send_replace(None);
    }

    pub(crate) fn toml(&self) -> String {
        Self::urls(self.server.port)
    }

    /// Returns the table of `vedette.toml` that points every source at a loopback port.
    pub(crate) fn urls(port: u16) -> String {
        let lines = sources::ALL
            .iter()
            .map(|source| format!("{} = 'http://127.0.0.1:{port}'\n", source.id));
        format!("[source_urls]\n{}", lines.collect::<String>())
    }

    /// Returns the sources whose format this mock does not implement.
    pub(crate) fn others() -> Vec<&'static str> {
        sources::ALL
            .iter()
            .map(|source| source.id)
            .filter(|id| *id != "hackertarget")
            .collect()
    }
}
