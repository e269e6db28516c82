use super::talk;
use crate::checks::{Check, Run, ServiceSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "admin_port_exposed",
    title: "A remote administration service is reachable",
    severity: Severity::Medium,
    cwe: 668,
    tests: "The port speaks SSH, RDP, VNC, Telnet (high), or the management protocol of VMware or Asterisk, whatever its number. On an internal address it is only noted.",
    traffic: "None.",
    remedy: "Reach it through a VPN or a bastion, or allow only known addresses. Replace Telnet with SSH.",
    intrusive: false,
    run: Run::Service(|subject| Box::pin(async { run(subject).unwrap_or_else(|early| early) })),
};

fn run(subject: &ServiceSubject<'_>) -> Result<Verdict, Verdict> {
    Ok(match talk::protocol(subject)? {
        "telnet" => talk::exposed(subject, Severity::High),
        "ssh" | "rdp" | "vnc" | "vmware-auth" | "ami" => talk::exposed(subject, Severity::Medium),
        _ => Verdict::DoesNotApply,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::{Script, on_identity, on_reply, ratings};
    use crate::inspect::banner::Identity;

    #[tokio::test]
    async fn the_protocol_decides() {
        assert_eq!(ratings(&CHECK, &on_reply(&CHECK, "ssh", b"").await), [Severity::Medium]);
        assert_eq!(ratings(&CHECK, &on_reply(&CHECK, "telnet", b"").await), [Severity::High]);
        assert_eq!(on_reply(&CHECK, "http", b"").await, Verdict::DoesNotApply);
    }

    #[tokio::test]
    async fn an_internal_port_is_only_noted_and_a_mute_one_fixes_nothing() {
        let server = Script::start("", |_| Vec::new()).await;
        let internal = on_identity(&CHECK, &Identity::new("ssh", None, None), server.port, false).await;
        assert_eq!(ratings(&CHECK, &internal), [Severity::Info]);
        assert!(matches!(on_identity(&CHECK, &Identity::default(), server.port, true).await, Verdict::CouldNotTell(_)));
    }
}
