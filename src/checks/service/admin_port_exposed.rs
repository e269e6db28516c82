//! Reports reachable remote administration services, such as SSH and RDP.

use super::port;
use crate::checks::{Check, CheckFn, ServiceSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "admin_port_exposed",
    title: "A remote administration service is reachable",
    severity: Severity::Medium,
    cwe: 668,
    tests: "The port speaks SSH, RDP, VNC, Telnet, or the management protocol of VMware or \
        Asterisk, whatever its number. The severity is high for Telnet, and info on an internal \
        address.",
    impact: "Anyone can try guessed or stolen passwords and exploits against a service that \
        controls the host. Telnet also sends passwords in cleartext.",
    traffic: "None.",
    remedy: "Put the service behind a VPN or a bastion host, or allow only known addresses. \
        Replace Telnet with SSH.",
    reference: "https://cwe.mitre.org/data/definitions/668.html",
    intrusive: false,
    run: CheckFn::Service(|subject| {
        Box::pin(async { run(subject).unwrap_or_else(|verdict| verdict) })
    }),
};

fn run(subject: &ServiceSubject<'_>) -> Result<Verdict, Verdict> {
    let (name, severity) = match port::protocol(subject)? {
        "telnet" => ("Telnet", Severity::High),
        "ssh" => ("SSH", Severity::Medium),
        "rdp" => ("RDP", Severity::Medium),
        "vnc" => ("VNC", Severity::Medium),
        "vmware-auth" => ("VMware Authentication Daemon", Severity::Medium),
        "ami" => ("Asterisk Manager Interface", Severity::Medium),
        _ => return Ok(Verdict::DoesNotApply),
    };
    Ok(port::exposed(subject, name, severity))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::{ScriptedServer, on_identity, on_reply, severities};
    use crate::inspect::banner::Identity;

    #[tokio::test]
    async fn the_protocol_decides() {
        assert_eq!(
            severities(&CHECK, &on_reply(&CHECK, "ssh", b"").await),
            [Severity::Medium]
        );
        assert_eq!(
            severities(&CHECK, &on_reply(&CHECK, "telnet", b"").await),
            [Severity::High]
        );
        assert_eq!(on_reply(&CHECK, "http", b"").await, Verdict::DoesNotApply);
    }

    #[tokio::test]
    async fn an_internal_port_is_info_and_a_silent_one_fixes_nothing() {
        let server = ScriptedServer::start("", |_| Vec::new()).await;
        let internal = on_identity(
            &CHECK,
            &Identity::new("ssh", None, None),
            server.port,
            false,
        )
        .await;
        assert_eq!(severities(&CHECK, &internal), [Severity::Info]);
        assert_eq!(
            internal.violations()[0].title.as_deref(),
            Some("SSH is reachable on an internal address")
        );
        assert!(matches!(
            on_identity(&CHECK, &Identity::default(), server.port, true).await,
            Verdict::CouldNotTell(_)
        ));
    }
}
