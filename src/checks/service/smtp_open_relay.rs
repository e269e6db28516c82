use std::time::Duration;

use super::talk;
use crate::checks::{Check, Failure, Run, ServiceSubject, Verdict};
use crate::model::Severity;
use crate::net::{NetError, Stream};

pub(super) const CHECK: Check = Check {
    id: "smtp_open_relay",
    title: "The mail server relays for anyone",
    severity: Severity::High,
    cwe: 441,
    tests: "Without a login, the server accepts a sender and a recipient that are both outside its domains. Low on an internal address, where the scanner's network may be trusted on purpose. As no message is sent, one that would be dropped later still counts.",
    traffic: "One session: EHLO, STARTTLS if it is demanded, MAIL and RCPT with addresses at example.com and example.net, and QUIT. Never DATA.",
    remedy: "Relay only for clients that have logged in, and for your own networks.",
    intrusive: false,
    run: Run::Service(|subject| Box::pin(async { run(subject).await.unwrap_or_else(|early| early) })),
};

#[derive(Debug, PartialEq)]
struct Reply {
    code: u16,
    /// Its last line, with the code.
    line: String,
}

async fn run(subject: &ServiceSubject<'_>) -> Result<Verdict, Verdict> {
    let mut stream = talk::open(subject, "smtp").await?;
    if stream.gather(PATIENCE, Reply::read).await?.code != 220 {
        return Err(Verdict::unsure("the server turned the connection away"));
    }
    let mut sender = introduce(&mut stream).await?;
    if sender.code == 530 && sender.says(&["tls"]) && say(&mut stream, "STARTTLS").await?.code == 220 {
        stream = talk::secure(subject, stream).await?;
        sender = introduce(&mut stream).await?;
    }
    let mut taken = sender.code == 250;
    let mut reply = if taken { say(&mut stream, RECIPIENT).await? } else { sender };
    // The example domains say that they send no mail, so a server may object to the sender alone. A bounce has none.
    if reply.code >= 400 && !reply.refuses_relaying() && (!taken || reply.blames_an_address()) {
        say(&mut stream, "RSET").await?;
        let bounce = say(&mut stream, "MAIL FROM:<>").await?;
        taken = bounce.code == 250;
        reply = if taken { say(&mut stream, RECIPIENT).await? } else { bounce };
    }
    // The verdict does not depend on the goodbye.
    let _ = stream.send(b"QUIT\r\n").await;
    Ok(match reply.code {
        250 | 251 => {
            let failure = Failure::shown_by("asked", RECIPIENT).and("answer", reply.line);
            Verdict::Fail(vec![if talk::is_internal(subject) { failure.rated(Severity::Low) } else { failure }])
        }
        _ if reply.refuses_relaying() => Verdict::Pass,
        550..=554 if taken && !reply.blames_an_address() => Verdict::Pass,
        _ => Verdict::unsure("the server refused for a reason other than relaying"),
    })
}

/// Greets, and gives the reply to the sender.
async fn introduce(stream: &mut Stream) -> Result<Reply, NetError> {
    if say(stream, "EHLO vedette.example.com").await?.code != 250 {
        say(stream, "HELO vedette.example.com").await?;
    }
    say(stream, "MAIL FROM:<vedette@example.com>").await
}

async fn say(stream: &mut Stream, command: &str) -> Result<Reply, NetError> {
    stream.send(format!("{command}\r\n").as_bytes()).await?;
    stream.gather(PATIENCE, Reply::read).await
}

impl Reply {
    /// A reply, once its last line is whole: the one without a dash after the code.
    fn read(bytes: &[u8]) -> Option<Self> {
        let mut lines = bytes.split_inclusive(|byte| *byte == b'\n');
        let line = talk::line(lines.find(|line| line.get(3) != Some(&b'-'))?)?;
        Some(Self { code: line.get(..3).and_then(|code| code.parse().ok()).unwrap_or_default(), line })
    }

    /// Postfix by default says so with a code that means "later".
    fn refuses_relaying(&self) -> bool {
        self.says(&["relay", "authenticat", "rcpthosts"]) || (self.code == 530 && !self.says(&["tls"]))
    }

    /// Whether it objects to the scanner or to the example domains, which says nothing of what others could send.
    fn blames_an_address(&self) -> bool {
        self.says(&[
            "sender",
            "spf",
            "helo",
            "null mx",
            "nullmx",
            "domain not found",
            "client host",
            "blocked",
            "listed",
        ])
    }

    fn says(&self, words: &[&str]) -> bool {
        let line = self.line.to_lowercase();
        words.iter().any(|word| line.contains(word))
    }
}

const RECIPIENT: &str = "RCPT TO:<vedette@example.net>";
/// Servers pause on purpose, to trip up spammers.
const PATIENCE: Duration = Duration::from_secs(15);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::{Script, on_service, ratings};
    use proptest::prelude::*;

    /// `refusals` are the replies to commands that begin in these ways. All else is accepted.
    async fn judged(refusals: &'static [(&str, &str)]) -> Verdict {
        let server = Script::start("220-mail\r\n220 ESMTP\r\n", |heard| {
            let refusal = refusals.iter().find(|(command, _)| heard.starts_with(command.as_bytes()));
            format!("{}\r\n", refusal.map_or("250-mail\r\n250 Ok", |(_, reply)| reply)).into_bytes()
        });
        let server = server.await;
        let verdict = on_service(&CHECK, "smtp", server.port).await;
        assert!(!server.heard().contains("DATA"));
        verdict
    }

    #[tokio::test]
    async fn an_accepted_outside_recipient_fails() {
        assert_eq!(ratings(&CHECK, &judged(&[]).await), [Severity::High]);
        let fussy = judged(&[("EHLO", "502 What?"), ("MAIL FROM:<v", "550 5.7.23 SPF says no")]).await;
        assert_eq!(ratings(&CHECK, &fussy), [Severity::High]);
    }

    #[tokio::test]
    async fn a_refusal_to_relay_passes() {
        assert_eq!(judged(&[("RCPT", "454 4.7.1 Relay access denied")]).await, Verdict::Pass);
        assert_eq!(judged(&[("RCPT", "550 5.1.1 No such user")]).await, Verdict::Pass);
        assert_eq!(judged(&[("MAIL", "530 5.7.0 Log in first")]).await, Verdict::Pass);
    }

    #[tokio::test]
    async fn any_other_refusal_tells_nothing() {
        let others: [&[_]; 4] = [
            &[("RCPT", "554 5.7.1 Client host blocked")],
            &[("RCPT", "450 4.2.0 <vedette@example.net>: Greylisted")],
            &[("RCPT", "556 5.1.10 The domain has a null MX")],
            &[("MAIL", "550 Go away")],
        ];
        for refusals in others {
            assert!(matches!(judged(refusals).await, Verdict::CouldNotTell(_)), "{refusals:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_reply_is_read_only_when_whole(code in 200u16..600, text in "[^\r\n]{0,20}", more in 0usize..4) {
            let reply = format!("{}{code} {text}\r\n", format!("{code}-{text}\r\n").repeat(more)).into_bytes();
            prop_assert_eq!(Reply::read(&reply).map(|reply| reply.code), Some(code));
            prop_assert!((0..reply.len()).all(|cut| Reply::read(&reply[..cut]).is_none()));
        }
    }
}
