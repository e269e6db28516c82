//! Runs a caller's Cypher in a read transaction, with limits on its duration and on the number and
//! size of its rows.

use std::time::Duration;

use neo4rs::{BoltMap, BoltType, Query, query};
use serde_json::{Map, Value, json};

use super::session::Neo4jSession;
use super::{MirrorError, ReadQuery, Result};
use crate::model::text::clean;
use crate::settings::Neo4jUrl;

#[derive(Debug, Default)]
pub struct Rows {
    pub rows: Vec<Map<String, Value>>,
    /// Whether a limit cut the result short.
    pub truncated: bool,
}

/// Runs a query on a thread of its own. The driver decodes nested values recursively, and the query
/// decides how deeply they nest. The thread's stack is therefore far larger than the server's,
/// which has to encode the value in the same way.
pub(super) async fn run(url: &Neo4jUrl, text: &ReadQuery, project_id: &str) -> Result<Rows> {
    let statement = query(&text.0)
        .param("project", project_id)
        .extra("tx_timeout", QUERY_TIMEOUT.as_millis() as i64);
    let url = url.clone();
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let failed = |error: &dyn std::fmt::Display| MirrorError::Thread(error.to_string());
    let work = move || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|error| failed(&error))?;
        runtime.block_on(async {
            tokio::time::timeout(2 * QUERY_TIMEOUT, read(&url, statement))
                .await
                .unwrap_or_else(|_| Err(timed_out()))
        })
    };
    let thread = std::thread::Builder::new()
        .name("cypher".into())
        .stack_size(STACK_BYTES);
    thread
        .spawn(move || {
            // Sending fails only if the caller has stopped waiting.
            let _ = sender.send(work());
        })
        .map_err(|error| failed(&error))?;
    receiver.await.map_err(|error| failed(&error))?
}

/// Reads the rows over a new connection. Dropping the future closes the connection, which also
/// stops the query on the server.
async fn read(url: &Neo4jUrl, statement: Query) -> Result<Rows> {
    let session = Neo4jSession::open(url)?;
    let mut stream = session
        .0
        .execute_read(statement)
        .await
        .map_err(classify_error)?;
    let (mut found, mut bytes) = (Rows::default(), 0);
    while let Some(row) = stream.next().await.map_err(classify_error)? {
        if found.rows.len() == MAX_ROWS || bytes > MAX_BYTES {
            return Ok(Rows {
                truncated: true,
                ..found
            });
        }
        let mut columns = BoltMap::new();
        for name in row.keys() {
            columns.put(
                name.clone(),
                row.get(&name.value).map_err(|_| unsupported_type())?,
            );
        }
        let row = fields(&columns, 0)?;
        let size = serde_json::to_vec(&row).map_or(0, |json| json.len());
        if size > MAX_ROW_BYTES {
            let advice = "return single properties, and many rows in place of one long list";
            return Err(MirrorError::Query(format!(
                "a row takes more than {MAX_ROW_BYTES} bytes; {advice}"
            )));
        }
        bytes += size;
        found.rows.push(row);
    }
    Ok(found)
}

fn fields(map: &BoltMap, depth: usize) -> Result<Map<String, Value>> {
    let fields = map
        .value
        .iter()
        .map(|(name, field)| Ok((name.value.clone(), value(field, depth + 1)?)));
    let mut fields = fields.collect::<Result<Map<String, Value>>>()?;
    fields.sort_keys();
    Ok(fields)
}

fn value(bolt: &BoltType, depth: usize) -> Result<Value> {
    if depth > MAX_DEPTH {
        return Err(MirrorError::Query(format!(
            "a value is nested more than {MAX_DEPTH} deep; return a flatter one"
        )));
    }
    let list = |items: &[BoltType]| {
        items
            .iter()
            .map(|item| value(item, depth + 1))
            .collect::<Result<Value>>()
    };
    Ok(match bolt {
        BoltType::Null(_) => Value::Null,
        BoltType::Boolean(flag) => flag.value.into(),
        BoltType::Integer(number) => number.value.into(),
        BoltType::Float(number) => number.value.into(),
        BoltType::String(text) => text.value.as_str().into(),
        BoltType::List(items) => list(&items.value)?,
        BoltType::Map(map) => fields(map, depth)?.into(),
        BoltType::Node(node) => {
            let labels = list(&node.labels.value)?;
            json!({ "labels": labels, "properties": fields(&node.properties, depth)? })
        }
        BoltType::Relation(relation) => json!({ "type": relation.typ.value }),
        BoltType::UnboundedRelation(relation) => json!({ "type": relation.typ.value }),
        BoltType::Path(path) => {
            json!({ "nodes": list(&path.nodes.value)?, "relations": list(&path.rels.value)? })
        }
        _ => return Err(unsupported_type()),
    })
}

/// Distinguishes an error in the query from a failure of the server.
fn classify_error(error: neo4rs::Error) -> MirrorError {
    let neo4rs::Error::Neo4j(server_error) = &error else {
        return error.into();
    };
    let advice = match server_error.code() {
        code if code.contains("TimedOut") || code.contains("Terminated") => return timed_out(),
        code if code.contains("Memory") || code.contains("StackOverFlow") => {
            "it needs too much memory; narrow it".into()
        }
        "Neo.ClientError.Statement.AccessMode" => {
            "the mirror is only read; change things with the other tools".into()
        }
        code if code.contains(".Statement.") => {
            format!(
                "Neo4j says, as data: {}",
                clean(server_error.message(), 400)
            )
        }
        _ => return error.into(),
    };
    MirrorError::Query(advice)
}

fn timed_out() -> MirrorError {
    MirrorError::Query(format!(
        "it ran for more than {} seconds; narrow it, and bound its paths",
        QUERY_TIMEOUT.as_secs()
    ))
}

fn unsupported_type() -> MirrorError {
    MirrorError::Query(
        "times, durations and points have no form in JSON; return them through toString()".into(),
    )
}

pub(super) const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ROWS: usize = 1000;
const MAX_BYTES: usize = 4 << 20;
const MAX_ROW_BYTES: usize = 64_000;
const MAX_DEPTH: usize = 16;
const STACK_BYTES: usize = 256 << 20;
