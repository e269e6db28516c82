use crate::checks::{Check, Failure, Run, SiteSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "serialized_object",
    title: "The site hands visitors a serialized object to send back",
    severity: Severity::Medium,
    cwe: 502,
    tests: "A cookie, a link's parameter or a hidden field holds an object in a native format, such as Java's, PHP's \
        or Python's, by its signature. Whether the server would accept an altered one is not tried.",
    traffic: "None.",
    remedy: "Keep the state on the server, or send plain JSON. Until then, verify a signature before deserializing, \
        and allow only the classes that are expected.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &SiteSubject<'_>) -> Verdict {
    let objects = &subject.survey.serialized;
    let failures = objects.items.iter().map(|object| {
        Failure::shown_by("format", object.format)
            .and(object.carrier, &object.name)
            .and("path", &object.path)
            .instance(format!("{} {}", object.carrier, object.name))
    });
    super::verdict_by_place(subject, failures, objects.extent)
}

#[cfg(test)]
mod tests {
    use super::super::testing::{judged, whole};
    use super::*;
    use crate::inspect::survey::{Serialized, Survey};

    #[tokio::test]
    async fn each_carrier_is_a_finding_and_none_is_a_pass() {
        let object = Serialized { carrier: "cookie", name: "cart".into(), format: "PHP", path: "/".into() };
        let found = judged(&CHECK, Survey { serialized: whole(vec![object]), ..Survey::default() }).await;
        assert_eq!(found.failures()[0].instance, "cookie cart");
        assert_eq!(judged(&CHECK, Survey { serialized: whole(Vec::new()), ..Survey::default() }).await, Verdict::Pass);
    }
}
