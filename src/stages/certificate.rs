//! Records a TLS certificate, and treats the names in it as leads.

use std::net::SocketAddr;

use super::leads::Leads;
use super::{StageContext, Task, TaskOutput, follow_up};
use crate::inspect::names;
use crate::model::Attribute;
use crate::model::{AssetKey, AssetType, Relation, Stage};
use crate::net::Target;
use crate::net::tls::Handshake;
use crate::scanners::ScanTarget;

/// Records the handshake and its certificate, and queues the TLS checks. `holder` is the site that
/// was requested, or the service itself if it is not a web server.
pub(super) fn report(
    cx: &StageContext,
    target: &Target,
    port: u16,
    holder: &AssetKey,
    mut handshake: Handshake,
    out: &mut TaskOutput,
) {
    let proof = handshake.proof(SocketAddr::new(target.address(), port));
    let observation = out
        .found
        .lead(holder)
        .set_attribute(Attribute::TlsVersion, &handshake.version)
        .set_attribute(Attribute::TlsDistrust, &handshake.distrust);
    let Some(certificate) = &mut handshake.certificate else {
        return;
    };
    // A web port may present a different certificate for each name, so there the attribute belongs
    // on the site and not on the service.
    if holder.kind == AssetType::Url || handshake.incidental {
        observation.set_attribute(Attribute::Certificate, &certificate.sha256);
    }
    let key = AssetKey::new(AssetType::Certificate, &certificate.sha256);
    out.found
        .child(holder, Relation::HasCertificate, &key, "tls")
        .set_attribute(Attribute::Subject, &certificate.subject)
        .set_attribute(Attribute::Issuer, &certificate.issuer)
        .set_attribute(Attribute::Names, &certificate.names)
        .set_attribute(Attribute::NotBefore, certificate.not_before)
        .set_attribute(Attribute::NotAfter, certificate.not_after)
        .set_attribute(Attribute::SelfSigned, certificate.self_signed)
        .set_attribute(Attribute::KeyBits, certificate.key_bits)
        .set_attribute(Attribute::Signature, &certificate.signature);
    let service = AssetKey::service(target.address(), port);
    out.found.link(&service, Relation::HasCertificate, &key);
    out.found
        .replace_edges(&service, Relation::HasCertificate, &proof);
    out.found
        .replace_edges(holder, Relation::HasCertificate, &proof);

    // A provider's certificate also lists its other customers, who are unrelated to the target.
    let policy = cx.gate.policy();
    let shared = policy.rules.is_third_party_hosted(target.route());
    let mut leads = Leads::default();
    for (name, _) in certificate
        .names
        .iter()
        .filter_map(|text| names::from_certificate(text))
    {
        if name.parent().is_some()
            && (!shared || policy.rules.admits(&name))
            && target.route().name.as_ref() != Some(&name)
        {
            leads.add_name(cx, name);
        }
    }
    // A name that is in a live certificate but does not resolve may be open to takeover, so it is
    // kept.
    for named in leads.queue(
        cx,
        Stage::Sites,
        "certificate",
        &key,
        Relation::RelatedTo,
        out,
    ) {
        out.found.lead(&named).keep();
    }
    follow_up::queue_scanners(
        cx,
        || ScanTarget::Tls {
            target: target.clone(),
            port,
        },
        out,
    );
    out.tasks.push(Task::CheckTls {
        target: target.clone(),
        port,
        asset: holder.clone(),
        handshake: Box::new(handshake),
    });
}
