//! Benchmarks one network engine through the gate, for `bench/run`. It prints how many names, ports
//! or sites gave the expected result.
//!
//! Usage: engine dns|connect|syn|https [PORTS], with names, addresses or sites on standard input.

use std::error::Error;
use std::io::{self, Write};
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use vedette::model::{Host, PortList, Site};
use vedette::net::dns::{DnsOutcome, RecordType};
use vedette::net::http::{Client, Request};
use vedette::net::{Gate, Policy, PortState, Prober, Target};
use vedette::scope::{Entry, Grant};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let engine = arguments
        .next()
        .filter(|_| std::env::var_os("LAB_SEALED").is_some())
        .ok_or("only `bench/run` runs this")?;
    let ports: Arc<[u16]> = arguments
        .next()
        .map(|ports| ports.parse::<PortList>())
        .transpose()?
        .unwrap_or_default()
        .ports()
        .into();
    let lines: Vec<String> = io::stdin().lines().collect::<Result<_, _>>()?;
    let mut policy = Policy::default();
    (policy.settings.probe_rate, policy.settings.syn_probes) = (1_000_000, engine == "syn");
    for line in lines.iter().filter(|_| engine != "dns") {
        policy.rules.approve(Grant {
            entry: line.parse::<Entry>()?,
            by_operator: true,
        });
    }
    let (gate, engine) = (Gate::new(policy), Arc::<str>::from(engine));
    // The input is chunked as in a real run: a task takes many DNS guesses, but only one address or
    // site.
    let (chunk_size, concurrency) = match &*engine {
        "dns" => (1000, 2),
        "https" => (1, 50),
        _ => (1, lines.len()),
    };
    let tasks = stream::iter(lines).chunks(chunk_size).map(move |lines| {
        let (gate, engine, ports) = (gate.clone(), engine.clone(), ports.clone());
        let probes = stream::iter(lines)
            .map(move |line| count_successes(gate.clone(), engine.clone(), ports.clone(), line));
        tokio::spawn(
            probes
                .buffer_unordered(48)
                .fold(0, async |sum, successes| sum + successes.unwrap_or(0)),
        )
    });
    let successes = tokio::spawn(
        tasks
            .buffer_unordered(concurrency)
            .fold(0, async |sum, successes| sum + successes.unwrap_or(0)),
    );
    Ok(writeln!(io::stdout(), "{}", successes.await?)?)
}

async fn count_successes(
    gate: Arc<Gate>,
    engine: Arc<str>,
    ports: Arc<[u16]>,
    line: String,
) -> Option<usize> {
    Some(match &*engine {
        "dns" => usize::from(
            gate.bulk_lookup(&line.parse().ok()?, RecordType::A)
                .await
                .outcome
                == DnsOutcome::NoName,
        ),
        "https" => {
            let client = Client::locate(&gate, &line.parse::<Site>().ok()?)
                .await
                .ok()?;
            usize::from(client.fetch(Request::get("/")).await.ok()?.status == 200)
        }
        _ => {
            let Host::Address(address) = line.parse().ok()? else {
                return None;
            };
            let states = Prober::new(&gate, &Target::direct(address))
                .scan(&ports, 3)
                .await;
            states
                .iter()
                .filter(|(_, state)| *state == PortState::Open)
                .count()
        }
    })
}
