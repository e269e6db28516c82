//! Stands between standard input and output and the MCP library, and answers the lines that must not reach it.

use std::io;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, Stdout,
};
use tokio::sync::Mutex;

use crate::model::json;

/// Gives the library's ends, for reading and for writing, and the work that carries the lines. That work ends once the
/// library has dropped its ends and all that it wrote is out.
pub(crate) fn transport() -> (
    (DuplexStream, DuplexStream),
    impl Future<Output = io::Result<()>>,
) {
    let ((input, to_library), (output, from_library)) =
        (tokio::io::duplex(BUFFER), tokio::io::duplex(BUFFER));
    let carrying = async move {
        let stdout = Mutex::new(tokio::io::stdout());
        let mut writing = std::pin::pin!(pass_output(BufReader::new(from_library), &stdout));
        tokio::select! {
            written = &mut writing => return written,
            // Whatever ends the input, the library sees its end.
            _ = pass_input(BufReader::new(tokio::io::stdin()), to_library, &stdout) => {}
        }
        writing.await
    };
    ((input, output), carrying)
}

async fn pass_input(
    mut stdin: impl AsyncBufRead + Unpin,
    mut library: DuplexStream,
    stdout: &Mutex<Stdout>,
) -> io::Result<()> {
    let mut is_overlong = false;
    loop {
        let mut line = Vec::new();
        if (&mut stdin)
            .take(MAX_LINE)
            .read_until(b'\n', &mut line)
            .await?
            == 0
        {
            return Ok(());
        }
        // The library discards and answers a line that is too long.
        let is_piece = is_overlong || line.len() as u64 == MAX_LINE;
        is_overlong = is_piece && !line.ends_with(b"\n");
        match (!is_piece).then(|| refusal(&line)).flatten() {
            Some(refusal) => write(stdout, format!("{refusal}\n").as_bytes()).await?,
            None => library.write_all(&line).await?,
        }
    }
}

async fn pass_output(
    mut library: impl AsyncBufRead + Unpin,
    stdout: &Mutex<Stdout>,
) -> io::Result<()> {
    loop {
        let mut line = Vec::new();
        if library.read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        write(stdout, &line).await?;
    }
}

async fn write(stdout: &Mutex<Stdout>, line: &[u8]) -> io::Result<()> {
    let mut stdout = stdout.lock().await;
    stdout.write_all(line).await?;
    stdout.flush().await
}

/// JSON-RPC's error for a line that is no JSON, or too large a tree.
fn refusal(line: &[u8]) -> Option<Value> {
    #[derive(Deserialize)]
    struct Identified {
        id: rmcp::model::RequestId,
    }
    let line = Some(
        line.strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(line)
            .trim_ascii(),
    )
    .filter(|it| !it.is_empty())?;
    let (code, message) = match (
        serde_json::from_slice::<IgnoredAny>(line),
        json::check_size(line, json::REQUEST),
    ) {
        (Err(error), _) => (-32700, format!("Parse error: {error}")),
        (_, Err(error)) => (-32600, format!("Invalid request: {error}")),
        _ => return None,
    };
    let id = serde_json::from_slice::<Identified>(line)
        .ok()
        .map(|request| request.id);
    Some(json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } }))
}

const BUFFER: usize = 64 * 1024;
/// One more than the library takes.
const MAX_LINE: u64 = (16 << 20) + 1;
