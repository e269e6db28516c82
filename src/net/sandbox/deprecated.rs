//! The former names of renamed items, kept so that programs that use them still compile.

// TEMPORARY: nothing in this file was released.

use std::io;
use std::sync::Arc;

use tokio::process::Command;

use super::{Sandbox, SandboxEgress};
use crate::net::Gate;

#[deprecated(note = "renamed to `SandboxEgress`")]
pub(crate) type Ways<'a> = SandboxEgress<'a>;

impl Sandbox {
    #[deprecated(note = "renamed to `attach`")]
    pub(crate) async fn enclose(
        command: &mut Command,
        gate: &Arc<Gate>,
        egress: SandboxEgress<'_>,
    ) -> io::Result<Self> {
        Self::attach(command, gate, egress).await
    }

    #[deprecated(note = "renamed to `forward_traffic`")]
    pub(crate) async fn carry(self, gate: &Arc<Gate>, egress: SandboxEgress<'_>) -> io::Error {
        self.forward_traffic(gate, egress).await
    }
}
