//! A source of names on loopback, in HackerTarget's format, that answers only when the test lets it.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::watch;
use vedette::loopback::TcpServer;
use vedette::sources;

pub(crate) struct Provider {
    server: TcpServer,
    /// `None` while it holds its answers back.
    answer: watch::Sender<Option<String>>,
}

impl Provider {
    pub(crate) async fn new() -> Self {
        let (answer, listener) = watch::channel(None::<String>);
        let server = TcpServer::start(move |mut stream| {
            let mut listener = listener.clone();
            async move {
                stream.read(&mut [0; 4096]).await.map(drop)?;
                let body = listener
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
            answer,
        }
    }

    /// Answers, from now on, with these labels below `acme.test`.
    pub(crate) fn release(&self, labels: &[&str]) {
        self.answer.send_replace(Some(
            labels
                .iter()
                .map(|label| format!("{label}.acme.test,127.0.0.1\n"))
                .collect(),
        ));
    }

    pub(crate) fn hold(&self) {
        self.answer.send_replace(None);
    }

    pub(crate) fn toml(&self) -> String {
        Self::urls(self.server.port)
    }

    /// The table of `vedette.toml` that points every source at a port of loopback.
    pub(crate) fn urls(port: u16) -> String {
        let lines = sources::ALL
            .iter()
            .map(|source| format!("{} = 'http://127.0.0.1:{port}'\n", source.id));
        format!("[source_urls]\n{}", lines.collect::<String>())
    }

    /// The sources whose format it does not speak.
    pub(crate) fn others() -> Vec<&'static str> {
        sources::ALL
            .iter()
            .map(|source| source.id)
            .filter(|id| *id != "hackertarget")
            .collect()
    }
}
