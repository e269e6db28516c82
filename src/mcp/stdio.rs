//! The stdio transport. It relays lines to and from the MCP library, and itself rejects those that
//! are not JSON or are too large to parse.

use std::io;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, Stdout,
};
use tokio::sync::Mutex;

use crate::model::json;

/// Returns the library's read and write streams, and the future that relays the lines. That future
/// ends once the library has dropped its streams and all of its output is written.
pub(crate) fn transport() -> (
    (DuplexStream, DuplexStream),
    impl Future<Output = io::Result<()>>,
) {
    let ((input, to_library), (output, from_library)) =
        (tokio::io::duplex(BUFFER), tokio::io::duplex(BUFFER));
    let relay = async move {
        let stdout = Mutex::new(tokio::io::stdout());
        let mut writing = std::pin::pin!(pass_output(BufReader::new(from_library), &stdout));
        tokio::select! {
            written = &mut writing => return written,
            // However the input ends, the library sees the end of its stream.
            _ = pass_input(BufReader::new(tokio::io::stdin()), to_library, &stdout) => {}
        }
        writing.await
    };
    ((input, output), relay)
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
        let error = if is_piece { None } else { rejection(&line) };
        match error {
            Some(error) => write(stdout, format!("{error}\n").as_bytes()).await?,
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

/// Returns the JSON-RPC error for a line that is not JSON or holds too many values.
fn rejection(line: &[u8]) -> Option<Value> {
    #[derive(Deserialize)]
    struct Identified {
        id: rmcp::model::RequestId,
    }
    let line = line
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(line)
        .trim_ascii();
    if line.is_empty() {
        return None;
    }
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
/// This is one byte more than the library accepts.
const MAX_LINE: u64 = (16 << 20) + 1;
