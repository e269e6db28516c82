//! Reports SMTP servers that relay mail between outside domains.

use std::time::Duration;

use super::port;
use crate::checks::{Check, CheckFn, ServiceSubject, Verdict, Violation};
use crate::model::Severity;
use crate::net::{NetError, Stream};

pub(super) const CHECK: Check = Check {
    id: "smtp_open_relay",
    title: "The SMTP server is an open relay",
    severity: Severity::High,
    cwe: 441,
    tests: "Without authentication, the server accepts a sender and a recipient that are both \
        outside its domains. The severity is low on an internal address, where the scanner's \
        network may be trusted on purpose. No message is sent, so a server that would drop it \
        later is still reported.",
    impact: "Anyone can send spam and phishing through the server, which also puts its address on \
        blocklists.",
    traffic: "One session sends EHLO, STARTTLS if the server requires it, MAIL and RCPT with \
        addresses at example.com and example.net, and QUIT. DATA is never sent.",
    remedy: "Relay only for authenticated clients and for your own networks.",
    reference: "https://www.rfc-editor.org/rfc/rfc2505#section-2.1",
    intrusive: false,
    run: CheckFn::Service(|subject| {
        Box::pin(async { run(subject).await.unwrap_or_else(|verdict| verdict) })
    }),
};

/// An SMTP reply, which may span several lines.
#[derive(Debug, PartialEq)]
struct SmtpReply {
    code: u16,
    /// The last line, including the code.
    line: String,
}

async fn run(subject: &ServiceSubject<'_>) -> Result<Verdict, Verdict> {
    let mut stream = port::connect(subject, "smtp").await?;
    if stream
        .read_until(REPLY_TIMEOUT, SmtpReply::parse)
        .await?
        .code
        != 220
    {
        return Err(Verdict::could_not_tell(
            "the server rejected the connection",
        ));
    }
    let mut sender = start_mail(&mut stream).await?;
    if sender.code == 530
        && sender.mentions(&["tls"])
        && send_command(&mut stream, "STARTTLS").await?.code == 220
    {
        stream = port::start_tls(subject, stream).await?;
        sender = start_mail(&mut stream).await?;
    }
    let mut sender_accepted = sender.code == 250;
    let mut reply = if sender_accepted {
        send_command(&mut stream, RECIPIENT).await?
    } else {
        sender
    };
    // The example domains declare that they send no mail, so a server may reject only the sender.
    // The empty sender of a bounce avoids that.
    if reply.code >= 400
        && !reply.refuses_relaying()
        && (!sender_accepted || reply.rejects_an_address())
    {
        send_command(&mut stream, "RSET").await?;
        let bounce = send_command(&mut stream, "MAIL FROM:<>").await?;
        sender_accepted = bounce.code == 250;
        reply = if sender_accepted {
            send_command(&mut stream, RECIPIENT).await?
        } else {
            bounce
        };
    }
    // The verdict does not depend on QUIT, so an error is ignored.
    let _ = stream.send(b"QUIT\r\n").await;
    Ok(match reply.code {
        250 | 251 => {
            let violation = Violation::from_evidence("asked", RECIPIENT).and("answer", reply.line);
            Verdict::Fail(vec![if port::is_internal(subject) {
                violation.with_severity(Severity::Low)
            } else {
                violation
            }])
        }
        _ if reply.refuses_relaying() => Verdict::Pass,
        550..=554 if sender_accepted && !reply.rejects_an_address() => Verdict::Pass,
        _ => Verdict::could_not_tell("the server refused for a reason other than relaying"),
    })
}

/// Sends EHLO, or HELO if that is refused, then MAIL FROM. Returns the reply to MAIL FROM.
async fn start_mail(stream: &mut Stream) -> Result<SmtpReply, NetError> {
    if send_command(stream, "EHLO vedette.example.com").await?.code != 250 {
        send_command(stream, "HELO vedette.example.com").await?;
    }
    send_command(stream, "MAIL FROM:<vedette@example.com>").await
}

async fn send_command(stream: &mut Stream, command: &str) -> Result<SmtpReply, NetError> {
    stream.send(format!("{command}\r\n").as_bytes()).await?;
    stream.read_until(REPLY_TIMEOUT, SmtpReply::parse).await
}

impl SmtpReply {
    /// Parses a reply once its last line has arrived. That is the line without a dash after the
    /// code.
    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut lines = bytes.split_inclusive(|byte| *byte == b'\n');
        let line = port::first_line(lines.find(|line| line.get(3) != Some(&b'-'))?)?;
        Some(Self {
            code: line
                .get(..3)
                .and_then(|code| code.parse().ok())
                .unwrap_or_default(),
            line,
        })
    }

    /// Returns whether the reply refuses to relay. The text decides, because Postfix by default
    /// refuses with a temporary (4xx) code.
    fn refuses_relaying(&self) -> bool {
        self.mentions(&["relay", "authenticat", "rcpthosts"])
            || (self.code == 530 && !self.mentions(&["tls"]))
    }

    /// Returns whether the reply objects to the scanner or to the example domains. Such a reply
    /// does not show what other clients could send.
    fn rejects_an_address(&self) -> bool {
        self.mentions(&[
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

    fn mentions(&self, words: &[&str]) -> bool {
        let line = self.line.to_lowercase();
        words.iter().any(|word| line.contains(word))
    }
}

const RECIPIENT: &str = "RCPT TO:<vedette@example.net>";
/// The timeout is long because servers delay their replies on purpose, to trip up spammers.
const REPLY_TIMEOUT: Duration = Duration::from_secs(15);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::{ScriptedServer, on_service, severities};
    use proptest::prelude::*;

    /// Runs the check against a server that sends these replies to commands with these prefixes,
    /// and accepts every other command.
    async fn run_check(refusals: &'static [(&str, &str)]) -> Verdict {
        let server = ScriptedServer::start("220-mail\r\n220 ESMTP\r\n", |received| {
            let refusal = refusals
                .iter()
                .find(|(command, _)| received.starts_with(command.as_bytes()));
            format!(
                "{}\r\n",
                refusal.map_or("250-mail\r\n250 Ok", |(_, reply)| reply)
            )
            .into_bytes()
        });
        let server = server.await;
        let verdict = on_service(&CHECK, "smtp", server.port).await;
        assert!(!server.received().contains("DATA"));
        verdict
    }

    #[tokio::test]
    async fn an_accepted_outside_recipient_fails() {
        assert_eq!(severities(&CHECK, &run_check(&[]).await), [Severity::High]);
        let fussy = run_check(&[
            ("EHLO", "502 What?"),
            ("MAIL FROM:<v", "550 5.7.23 SPF says no"),
        ])
        .await;
        assert_eq!(severities(&CHECK, &fussy), [Severity::High]);
    }

    #[tokio::test]
    async fn a_refusal_to_relay_passes() {
        assert_eq!(
            run_check(&[("RCPT", "454 4.7.1 Relay access denied")]).await,
            Verdict::Pass
        );
        assert_eq!(
            run_check(&[("RCPT", "550 5.1.1 No such user")]).await,
            Verdict::Pass
        );
        assert_eq!(
            run_check(&[("MAIL", "530 5.7.0 Log in first")]).await,
            Verdict::Pass
        );
    }

    #[tokio::test]
    async fn any_other_refusal_is_inconclusive() {
        let others: [&[_]; 4] = [
            &[("RCPT", "554 5.7.1 Client host blocked")],
            &[("RCPT", "450 4.2.0 <vedette@example.net>: Greylisted")],
            &[("RCPT", "556 5.1.10 The domain has a null MX")],
            &[("MAIL", "550 Go away")],
        ];
        for refusals in others {
            assert!(
                matches!(run_check(refusals).await, Verdict::CouldNotTell(_)),
                "{refusals:?}"
            );
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_reply_is_read_only_when_whole(code in 200u16..600, text in "[^\r\n]{0,20}", more in 0usize..4) {
            let reply = format!("{}{code} {text}\r\n", format!("{code}-{text}\r\n").repeat(more)).into_bytes();
            prop_assert_eq!(SmtpReply::parse(&reply).map(|reply| reply.code), Some(code));
            prop_assert!((0..reply.len()).all(|cut| SmtpReply::parse(&reply[..cut]).is_none()));
        }
    }
}
