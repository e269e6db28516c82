//! A resolver, a web server and a data store on loopback, into which a failure can be injected at
//! any request.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hickory_proto::op::{Message, OpCode, ResponseCode};
use hickory_proto::rr::{RData, Record, RecordType, rdata};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream, UdpSocket};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::kinds::{Page, Trouble};
use super::target::{Fix, TargetEstate};

pub(super) struct Network {
    pub resolver: SocketAddr,
    pub web_port: u16,
    pub store_port: u16,
    state: Shared,
    _servers: JoinSet<()>,
}

/// A period of trouble: when it begins, and how long it lasts if it ends before the run does.
#[derive(Clone, Copy, Debug)]
pub(super) struct Outage {
    pub trouble: Trouble,
    pub after_requests: usize,
    pub duration: Option<Duration>,
}

type Shared = Arc<Mutex<NetworkState>>;

struct NetworkState {
    target: TargetEstate,
    outage: Option<Outage>,
    began: Option<Instant>,
    /// The number of lookups, connections and HTTP requests since the outage was set.
    requests: usize,
    http_requests: usize,
    rng: StdRng,
}

/// How a port treats a SYN.
#[derive(Clone, Copy, PartialEq)]
enum SynPolicy {
    Open,
    Rejects,
    Drops,
}

impl Network {
    pub(super) async fn start() -> Self {
        let rng = StdRng::seed_from_u64(1);
        let state = NetworkState {
            target: TargetEstate(None),
            outage: None,
            began: None,
            requests: 0,
            http_requests: 0,
            rng,
        };
        let (state, mut servers) = (Arc::new(Mutex::new(state)), JoinSet::new());
        #[expect(
            clippy::disallowed_methods,
            reason = "a server's socket, which only answers"
        )]
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let resolver = socket.local_addr().unwrap();
        servers.spawn(resolve(socket, state.clone()));
        let [web_port, store_port] = [false, true].map(|is_store| {
            let socket = bound(0);
            let port = socket.local_addr().unwrap().port();
            servers.spawn(serve_port(socket, is_store, state.clone()));
            port
        });
        Self {
            resolver,
            web_port,
            store_port,
            state,
            _servers: servers,
        }
    }

    /// Sets the fix and the outage for the next run, and starts counting its requests.
    pub(super) async fn prepare(&self, fix: Option<Fix>, outage: Option<Outage>) {
        {
            let mut state = self.state.lock();
            (state.target, state.outage, state.began) = (TargetEstate(fix), outage, None);
            (state.requests, state.http_requests) = (0, 0);
            state.count(0);
        }
        sleep(POLL * 10).await;
    }

    pub(super) fn requests(&self) -> usize {
        self.state.lock().requests
    }

    pub(super) fn http_requests(&self) -> usize {
        self.state.lock().http_requests
    }
}

impl NetworkState {
    /// Counts requests, and returns the trouble that applies to them.
    fn count(&mut self, requests: usize) -> Option<Trouble> {
        self.requests += requests;
        let outage = self
            .outage
            .filter(|outage| self.requests >= outage.after_requests)?;
        // If an outage begins before the run, its clock starts with the first request.
        let elapsed = if self.requests == 0 {
            Duration::ZERO
        } else {
            self.began.get_or_insert_with(Instant::now).elapsed()
        };
        outage
            .duration
            .is_none_or(|duration| elapsed < duration)
            .then_some(outage.trouble)
    }

    fn syn_policy(&mut self, is_store: bool) -> SynPolicy {
        match self.count(0) {
            Some(Trouble::FirewallDrops) => SynPolicy::Drops,
            Some(Trouble::FirewallRejects) => SynPolicy::Rejects,
            _ if is_store && self.target.0 == Some(Fix::PortClosed) => SynPolicy::Rejects,
            _ => SynPolicy::Open,
        }
    }
}

async fn resolve(socket: UdpSocket, state: Shared) {
    let mut datagram = [0; 1500];
    loop {
        let Ok((size, client)) = socket.recv_from(&mut datagram).await else {
            continue;
        };
        let reply = Message::from_vec(&datagram[..size])
            .ok()
            .and_then(|question| reply(&question, &mut state.lock()));
        if let Some(reply) = reply {
            socket.send_to(&reply.to_vec().unwrap(), client).await.ok();
        }
    }
}

fn reply(question: &Message, state: &mut NetworkState) -> Option<Message> {
    let query = question.queries.first()?;
    let exists = state
        .target
        .has_name(query.name().to_ascii().to_lowercase().trim_end_matches('.'));
    let (code, has_address) = match state.count(1) {
        Some(Trouble::ResolverSilent) => return None,
        Some(Trouble::ResolverLosesHalf) if state.rng.random() => return None,
        Some(Trouble::ResolverFails) => (ResponseCode::ServFail, false),
        Some(Trouble::ResolverRefuses) => (ResponseCode::Refused, false),
        Some(Trouble::ResolverDeniesEverything) => (ResponseCode::NXDomain, false),
        Some(Trouble::ResolverHasNoData) => (ResponseCode::NoError, false),
        Some(Trouble::ResolverInvents) => (ResponseCode::NoError, true),
        _ => (
            if exists {
                ResponseCode::NoError
            } else {
                ResponseCode::NXDomain
            },
            exists,
        ),
    };
    let mut reply = Message::error_msg(question.metadata.id, OpCode::Query, code);
    reply.metadata.recursion_available = true;
    reply.add_query(query.clone());
    if has_address && query.query_type() == RecordType::A {
        reply.answers.push(Record::from_rdata(
            query.name().clone(),
            60,
            RData::A(rdata::A(Ipv4Addr::LOCALHOST)),
        ));
    }
    Some(reply)
}

/// Serves one port. `holder` is bound and never listens, so that no other program gets the port
/// while it rejects connections.
async fn serve_port(holder: TcpSocket, is_store: bool, state: Shared) {
    let (address, mut connections) = (holder.local_addr().unwrap(), JoinSet::new());
    loop {
        let syn_policy = state.lock().syn_policy(is_store);
        let change = async {
            while state.lock().syn_policy(is_store) == syn_policy {
                sleep(POLL).await;
            }
        };
        let serve = async {
            if syn_policy == SynPolicy::Rejects {
                return std::future::pending().await;
            }
            let listener = bound(address.port())
                .listen(if syn_policy == SynPolicy::Drops {
                    0
                } else {
                    1024
                })
                .unwrap();
            // A listener whose queue is full drops every further SYN.
            #[expect(
                clippy::disallowed_methods,
                reason = "it fills the queue of the test's own listener"
            )]
            if syn_policy == SynPolicy::Drops {
                let _queued = TcpStream::connect(address).await;
                return std::future::pending().await;
            }
            loop {
                let Ok((stream, _)) = listener.accept().await else {
                    continue;
                };
                connections.spawn(serve_connection(stream, is_store, state.clone()));
                while connections.try_join_next().is_some() {}
            }
        };
        tokio::select! { () = change => {}, () = serve => {} }
    }
}

fn bound(port: u16) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, port).into()).unwrap();
    socket
}

async fn serve_connection(stream: TcpStream, is_store: bool, state: Shared) -> Option<()> {
    let should_reset = {
        let mut state = state.lock();
        state.count(1) == Some(Trouble::HalfOfConnectionsReset) && state.rng.random()
    };
    let mut stream = BufReader::new(stream);
    loop {
        let response = if is_store {
            redis_response(&mut stream, &state).await
        } else {
            http_response(&mut stream, &state).await
        };
        let (response, trouble) = (response?, state.lock().count(0));
        match trouble {
            Some(Trouble::ServersHang | Trouble::FirewallDrops) => {
                return stream.read_to_end(&mut Vec::new()).await.ok().map(drop);
            }
            Some(Trouble::ResponsesTruncated) => {
                return stream
                    .write_all(&response.as_bytes()[..response.len().saturating_sub(30)])
                    .await
                    .ok();
            }
            Some(Trouble::ConnectionsReset | Trouble::FirewallRejects) => {
                return stream.get_ref().set_zero_linger().ok();
            }
            _ if should_reset => return stream.get_ref().set_zero_linger().ok(),
            _ => stream.write_all(response.as_bytes()).await.ok()?,
        }
    }
}

async fn http_response(stream: &mut BufReader<TcpStream>, state: &Shared) -> Option<String> {
    // As a real server does, it refuses what is not HTTP at once.
    if !stream.fill_buf().await.ok()?.first()?.is_ascii_uppercase() {
        stream
            .write_all(b"HTTP/1.1 400 Bad Request\r\ncontent-length: 0\r\n\r\n")
            .await
            .ok();
        return None;
    }
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        stream
            .read_line(&mut head)
            .await
            .ok()
            .filter(|read| *read > 0)?;
    }
    let header = |name: &str| {
        head.lines()
            .find_map(|line| Some(line.to_lowercase().strip_prefix(name)?.trim().to_owned()))
    };
    let length = header("content-length:").map_or(Some(0), |length| length.parse().ok())?;
    stream.read_exact(&mut vec![0; length]).await.ok()?;
    let (host, path) = (
        header("host:").unwrap_or_default(),
        head.split([' ', '?']).nth(1)?,
    );
    let mut state = state.lock();
    state.http_requests += 1;
    let replacement = state.count(1).and_then(|trouble| trouble.page(path));
    let Page(status, header, body) =
        replacement.unwrap_or_else(|| state.target.page(host.split(':').next().unwrap(), path));
    let sent = if head.starts_with("HEAD ") { "" } else { &body };
    Some(format!(
        "HTTP/1.1 {status} -\r\n{header}content-length: {}\r\n\r\n{sent}",
        body.len()
    ))
}

async fn redis_response(stream: &mut BufReader<TcpStream>, state: &Shared) -> Option<String> {
    let mut command = [0; 4096];
    let size = stream
        .read(&mut command)
        .await
        .ok()
        .filter(|size| *size > 0)?;
    let mut state = state.lock();
    state.count(1);
    state
        .target
        .redis_reply(&String::from_utf8_lossy(&command[..size]))
        .map(str::to_owned)
}

const POLL: Duration = Duration::from_millis(3);
