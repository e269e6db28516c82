//! A DNS resolver for tests and the demo, which answers from a list of records over UDP and TCP.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use hickory_proto::op::{Message, OpCode, ResponseCode};
use hickory_proto::rr::rdata::{A, AAAA, CNAME, MX, NS, NULL, PTR, SRV, TXT};
use hickory_proto::rr::{Name, RData, Record, RecordType};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UdpSocket;
use tokio_util::task::AbortOnDropHandle;

use super::TcpServer;

/// A resolver on 127.0.0.1 that records the names it is queried for. It stops when dropped.
pub struct DnsServer {
    pub address: SocketAddr,
    zone: Arc<Mutex<Zone>>,
    _tcp: TcpServer,
    _udp: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Zone {
    /// Each record with its owner name. `None` makes queries for that name fail with SERVFAIL.
    records: Vec<(Name, Option<RData>)>,
    queried_names: Vec<String>,
}

impl DnsServer {
    /// Starts a server for `records`, which holds one record on each line:
    ///
    /// ```text
    /// www.acme.test A 127.0.0.1
    /// acme.test MX mail.acme.test
    /// *.dev.acme.test CNAME acme.test
    /// acme.test TXT any text
    /// broken.acme.test SERVFAIL
    /// ```
    ///
    /// AAAA, NS, PTR, SRV, DNSKEY and DS records are written the same way. A name with both
    /// SERVFAIL and NS lines is a broken delegation: a non-recursive query gets the referral.
    pub async fn start(records: &str) -> io::Result<Self> {
        let zone = Arc::<Mutex<Zone>>::default();
        // UDP and TCP need the same port number, so try again if the UDP port is taken.
        let (tcp, socket) = loop {
            let tcp = Self::start_tcp(zone.clone()).await?;
            #[expect(
                clippy::disallowed_methods,
                reason = "a server's socket, which only answers"
            )]
            match UdpSocket::bind((Ipv4Addr::LOCALHOST, tcp.port)).await {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
                socket => break (tcp, socket?),
            }
        };
        let (address, server_zone) = (socket.local_addr()?, zone.clone());
        let udp = tokio::spawn(async move {
            let mut datagram = [0; 1500];
            loop {
                let Ok((size, client)) = socket.recv_from(&mut datagram).await else {
                    continue;
                };
                let response = server_zone.lock().respond(&datagram[..size], 1232);
                // A failed send is ignored, because the client retries.
                let _ = socket.send_to(&response.unwrap_or_default(), client).await;
            }
        });
        let server = Self {
            address,
            zone,
            _tcp: tcp,
            _udp: AbortOnDropHandle::new(udp),
        };
        server.serve(records)?;
        Ok(server)
    }

    /// Replaces all the records.
    pub fn serve(&self, records: &str) -> io::Result<()> {
        let lines = records
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty());
        let read = lines.map(|line| {
            parse_record(line).ok_or_else(|| io::Error::other(format!("not a record: {line}")))
        });
        self.zone.lock().records = read.collect::<io::Result<_>>()?;
        Ok(())
    }

    /// Returns every name that was queried, in order.
    pub fn queried_names(&self) -> Vec<String> {
        self.zone.lock().queried_names.clone()
    }

    async fn start_tcp(zone: Arc<Mutex<Zone>>) -> io::Result<TcpServer> {
        let server = TcpServer::start(move |mut stream| {
            let zone = zone.clone();
            async move {
                let mut request = vec![0; stream.read_u16().await?.into()];
                stream.read_exact(&mut request).await?;
                let response = zone
                    .lock()
                    .respond(&request, u16::MAX.into())
                    .unwrap_or_default();
                stream
                    .write_u16(u16::try_from(response.len()).unwrap_or_default())
                    .await?;
                stream.write_all(&response).await
            }
        });
        server.await
    }
}

impl Zone {
    /// Builds the response to a DNS message, truncated if it exceeds `max_size` bytes.
    fn respond(&mut self, request: &[u8], max_size: usize) -> Option<Vec<u8>> {
        let request = Message::from_vec(request).ok()?;
        let query = request.queries.first()?;
        self.queried_names
            .push(query.name().to_ascii().trim_end_matches('.').to_owned());
        let mut response =
            Message::error_msg(request.metadata.id, OpCode::Query, ResponseCode::NoError);
        response.metadata.recursion_available = true;
        response.add_query(query.clone());
        let referral = self.broken_delegation(query.name());
        if referral.is_empty() {
            response.metadata.response_code = self.answer(
                query.name().clone(),
                query.query_type(),
                &mut response.answers,
            );
        } else if request.metadata.recursion_desired {
            response.metadata.response_code = ResponseCode::ServFail;
        } else {
            response.authorities = referral;
        }
        let bytes = response.to_vec().ok()?;
        if bytes.len() <= max_size {
            Some(bytes)
        } else {
            response.truncate().to_vec().ok()
        }
    }

    /// Returns the NS records of a failing zone that contains `name`, if there is such a zone.
    fn broken_delegation(&self, name: &Name) -> Vec<Record> {
        let failing = self
            .records
            .iter()
            .find(|(owner, data)| data.is_none() && owner.zone_of(name));
        let owned = self
            .records
            .iter()
            .filter(|(owner, _)| failing.is_some_and(|(zone, _)| zone == owner));
        let records = owned
            .filter_map(|(owner, data)| Some(Record::from_rdata(owner.clone(), 60, data.clone()?)));
        records
            .filter(|record| record.record_type() == RecordType::NS)
            .collect()
    }

    /// Appends the records for `name` to `answers`, following up to eight CNAMEs.
    fn answer(&self, mut name: Name, kind: RecordType, answers: &mut Vec<Record>) -> ResponseCode {
        for _ in 0..8 {
            let Some(owner) = self.owner_for(&name) else {
                return ResponseCode::NXDomain;
            };
            let owned = self
                .records
                .iter()
                .filter(|(own, _)| *own == owner)
                .map(|(_, data)| data.clone());
            let Some(data) = owned.collect::<Option<Vec<RData>>>() else {
                break;
            };
            match data.first() {
                Some(RData::CNAME(target)) if kind != RecordType::CNAME => {
                    answers.push(Record::from_rdata(name, 60, RData::CNAME(target.clone())));
                    name = target.0.clone();
                }
                _ => {
                    let wanted = data.into_iter().filter(|data| data.record_type() == kind);
                    answers.extend(wanted.map(|data| Record::from_rdata(name.clone(), 60, data)));
                    return ResponseCode::NoError;
                }
            }
        }
        ResponseCode::ServFail
    }

    /// Returns the owner whose records answer for `name`: the name itself if it exists, or else the
    /// wildcard below its closest existing ancestor (RFC 4592).
    fn owner_for(&self, name: &Name) -> Option<Name> {
        let exists = |name: &Name| self.records.iter().any(|(owner, _)| name.zone_of(owner));
        let mut ancestors = std::iter::successors(Some(name.clone()), |name| {
            (!name.is_root()).then(|| name.base_name())
        });
        match ancestors.find(exists)? {
            closest if closest == *name => Some(closest),
            closest => closest.prepend_label("*").ok().filter(exists),
        }
    }
}

fn parse_record(line: &str) -> Option<(Name, Option<RData>)> {
    let name = |text: &str| Name::from_ascii(format!("{}.", text.trim_end_matches('.'))).ok();
    let (owner, rest) = line.split_once(' ')?;
    let (kind, value) = rest.trim_start().split_once(' ').unwrap_or((rest, ""));
    let data = match kind {
        "A" => RData::A(A(value.parse().ok()?)),
        "AAAA" => RData::AAAA(AAAA(value.parse().ok()?)),
        "CNAME" => RData::CNAME(CNAME(name(value)?)),
        "NS" => RData::NS(NS(name(value)?)),
        "PTR" => RData::PTR(PTR(name(value)?)),
        "MX" => RData::MX(MX::new(10, name(value)?)),
        "SRV" => RData::SRV(SRV::new(0, 0, 443, name(value)?)),
        "TXT" => RData::TXT(TXT::try_new(value.as_bytes().chunks(255)).ok()?),
        "DNSKEY" | "DS" => RData::Unknown {
            code: kind.parse().ok()?,
            rdata: NULL::with(value.as_bytes().to_vec()),
        },
        "SERVFAIL" => return Some((name(owner)?, None)),
        _ => return None,
    };
    Some((name(owner)?, Some(data)))
}
