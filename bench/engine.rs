//! Runs one engine alone, through the gate, for `bench/run`. It prints how many things answered as they should.
//!
//! Usage: engine dns|connect|syn|https [PORTS], with names, addresses or sites on standard input.

use std::error::Error;
use std::io::{self, Write};
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use vedette::model::{Host, PortList, Site};
use vedette::net::dns::{Outcome, RecordType};
use vedette::net::http::{Client, Request};
use vedette::net::{Gate, Policy, PortState, Prober, Target};
use vedette::scope::{Entry, Grant};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let engine =
        arguments.next().filter(|_| std::env::var_os("LAB_SEALED").is_some()).ok_or("only `bench/run` runs this")?;
    let ports: Arc<[u16]> =
        arguments.next().map(|ports| ports.parse::<PortList>()).transpose()?.unwrap_or_default().ports().into();
    let lines: Vec<String> = io::stdin().lines().collect::<Result<_, _>>()?;
    let mut policy = Policy::default();
    (policy.settings.probe_rate, policy.settings.syn_probes) = (1_000_000, engine == "syn");
    for line in lines.iter().filter(|_| engine != "dns") {
        policy.rules.approve(Grant { entry: line.parse::<Entry>()?, by_operator: true });
    }
    let (gate, engine) = (Gate::new(policy), Arc::<str>::from(engine));
    let at_once = if matches!(&*engine, "dns" | "https") { 100 } else { lines.len() };
    let tasks = stream::iter(lines).map(|line| tokio::spawn(one(gate.clone(), engine.clone(), ports.clone(), line)));
    let right = tasks.buffer_unordered(at_once).fold(0, async |sum, right| sum + right.ok().flatten().unwrap_or(0));
    Ok(writeln!(io::stdout(), "{}", right.await)?)
}

async fn one(gate: Arc<Gate>, engine: Arc<str>, ports: Arc<[u16]>, line: String) -> Option<usize> {
    Some(match &*engine {
        "dns" => usize::from(gate.guess(&line.parse().ok()?, RecordType::A).await.outcome == Outcome::NoName),
        "https" => {
            let client = Client::locate(&gate, &line.parse::<Site>().ok()?).await.ok()?;
            usize::from(client.fetch(Request::get("/")).await.ok()?.status == 200)
        }
        _ => {
            let Host::Address(address) = line.parse().ok()? else { return None };
            let states = Prober::new(&gate, &Target::direct(address)).sweep(&ports, 3).await;
            states.iter().filter(|(_, state)| *state == PortState::Open).count()
        }
    })
}
