//! A client that runs `vedette mcp` as a child process and speaks JSON-RPC to it, line by line.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use super::Home;

pub(crate) struct Mcp {
    pub child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    calls: u64,
}

impl Mcp {
    pub(crate) async fn start(home: &Home, flags: &[&str]) -> Self {
        Self::spawn(home.command(&[&["mcp"], flags].concat()), json!({})).await
    }

    /// Spawns the command, and initialises a session as a client with these capabilities.
    pub(crate) async fn spawn(mut command: Command, capabilities: Value) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut mcp = Self {
            child,
            lines,
            calls: 0,
        };
        let hello = json!({
            "protocolVersion": "2025-06-18",
            "capabilities": capabilities,
            "clientInfo": { "name": "test", "version": "1" }
        });
        mcp.request("initialize", hello).await;
        mcp.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))
            .await;
        mcp
    }

    pub(crate) async fn send(&mut self, message: Value) {
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{message}\n").as_bytes())
            .await
            .unwrap();
    }

    pub(crate) async fn receive(&mut self) -> Value {
        serde_json::from_str(
            &self
                .lines
                .next_line()
                .await
                .unwrap()
                .expect("the server ended"),
        )
        .unwrap()
    }

    /// Sends a request, and returns the whole JSON-RPC response.
    pub(crate) async fn request(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        self.send(
            json!({ "jsonrpc": "2.0", "id": self.calls, "method": method, "params": params }),
        )
        .await;
        loop {
            let message = self.receive().await;
            if message["id"] == self.calls && message.get("method").is_none() {
                return message;
            }
        }
    }

    /// Calls a tool on the project `acme`, and returns its structured result.
    pub(crate) async fn call(&mut self, tool: &str, mut arguments: Value) -> Value {
        arguments["project"] = "acme".into();
        let mut response = self
            .request(
                "tools/call",
                json!({ "name": tool, "arguments": arguments }),
            )
            .await;
        assert_eq!(response["result"]["isError"], false, "{response}");
        response["result"]["structuredContent"].take()
    }
}
