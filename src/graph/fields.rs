//! The fields by which assets can be filtered, grouped and sorted.

use std::collections::BTreeSet;

use crate::model::AssetType;
use crate::model::text::quoted;

/// The fields that every asset has, separated by spaces. The last three are attributes.
pub const COMMON: &str = "value type host status sources confidence first_seen last_seen \
    criticality tags note seed gone second_hand";

/// Returns the fields that are specific to one asset type, separated by spaces.
pub fn own(kind: AssetType) -> &'static str {
    match kind {
        AssetType::Domain | AssetType::Subdomain => {
            "a aaaa cname mx ns txt resolves wildcard rotating unanswered registration"
        }
        AssetType::ExternalDomain | AssetType::Cidr | AssetType::IpRange => "",
        AssetType::Ip => "ptr provider internal asn network accepts_all_ports rotating",
        AssetType::Asn => "holder",
        AssetType::Service => {
            "port protocol product version banner technologies versions tls tls_version \
             tls_distrust certificate \
             unchecked rotating"
        }
        AssetType::Url => {
            "title status_code page_type technologies versions libraries headers redirects_to \
             behind waf_suspected \
             ai_products http2 tls_version tls_distrust certificate virtual_host rotating"
        }
        AssetType::Path => {
            "method status_code content_type forms api product requested declared_methods"
        }
        AssetType::Parameter => "name in",
        AssetType::Certificate => {
            "subject issuer names not_before not_after self_signed key_bits signature"
        }
        AssetType::Finding => "check title severity asset instance evidence advisory",
    }
}

/// Rejects a field that assets of this type never have. Such a field would match nothing, which the
/// caller would misread as "there are none".
pub fn check(kind: Option<AssetType>, field: &str) -> Result<(), String> {
    let name = field.split('.').next().unwrap_or_default();
    let lists_field = |fields: &str| fields.split_whitespace().any(|own| own == name);
    let types_with_field: Vec<AssetType> = AssetType::ALL
        .iter()
        .copied()
        .filter(|kind| lists_field(own(*kind)))
        .collect();
    let is_own = kind.map_or(!types_with_field.is_empty(), |kind| {
        types_with_field.contains(&kind)
    });
    if is_own
        || lists_field(COMMON)
        || field.starts_with("attributes.")
        || name.starts_with("reported_by_")
    {
        return Ok(());
    }
    let kinds = kind.as_ref().map_or(AssetType::ALL, std::slice::from_ref);
    let known: BTreeSet<&str> = kinds
        .iter()
        .flat_map(|kind| own(*kind).split_whitespace())
        .collect();
    let known: Vec<&str> = known.into_iter().chain(COMMON.split(' ')).collect();
    let elsewhere = types_with_field
        .first()
        .map(|kind| format!(". It is a field of the type {kind}"))
        .unwrap_or_default();
    let kind = kind.map_or("asset", AssetType::as_str);
    Err(format!(
        "no {kind} has the field {}; there are {}{elsewhere}",
        quoted(field),
        known.join(", ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_that_the_type_lacks_is_refused_with_those_that_it_has() {
        let guessed = check(Some(AssetType::Certificate), "expires").unwrap_err();
        assert!(
            guessed.starts_with("no certificate has the field `expires`; there are issuer,"),
            "{guessed}"
        );
        assert!(
            guessed.contains("not_after") && !guessed.contains("banner"),
            "{guessed}"
        );
        assert!(
            check(Some(AssetType::Subdomain), "port")
                .unwrap_err()
                .ends_with("of the type service")
        );
        assert!(check(None, "").is_err());
        for field in [
            "versions.nginx",
            "port",
            "first_seen",
            "reported_by_shodan.ports",
            "attributes.anything",
        ] {
            assert_eq!(
                (check(None, field), check(Some(AssetType::Service), field)),
                (Ok(()), Ok(()))
            );
        }
    }
}
