//! Reports `.svn` and `.hg` directories in the web root.

use super::signatures::{Matcher, Signature, match_signatures};
use crate::checks::{Check, CheckFn};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "exposed_working_copy",
    title: "A Subversion or Mercurial working copy can be downloaded",
    severity: Severity::High,
    cwe: 527,
    tests: "`/.svn/wc.db` is an SQLite database, or `/.hg/requires` lists a repository's features.",
    impact: "An attacker can usually rebuild the source code, with any secrets that were \
        committed.",
    traffic: "One GET request goes to each of the two paths.",
    remedy: "Remove the directory from the web root or deny access to it, and rotate every secret \
        in its history.",
    reference: "https://cwe.mitre.org/data/definitions/527.html",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(match_signatures(subject, SIGNATURES))),
};

const SIGNATURES: &[Signature] = &[
    Signature::new(
        "Subversion working copy",
        "A Subversion working copy can be downloaded",
        Matcher::BodyStartsWith(b"SQLite format 3\0"),
    )
    .at(&[".svn/wc.db"]),
    Signature::new(
        "Mercurial repository",
        "A Mercurial repository can be downloaded",
        Matcher::Custom(|_, text| {
            text.lines()
                .any(|line| matches!(line, "revlogv1" | "share-safe"))
        }),
    )
    .at(&[".hg/requires"]),
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::test_site::*;

    #[tokio::test]
    async fn only_the_real_content_fails() {
        let files = [
            ("/.svn/wc.db", plain("SQLite format 3\0")),
            ("/.hg/requires", plain("dotencode\nrevlogv1\n")),
        ];
        assert_eq!(
            over_http(&CHECK, serving(files)).await.violations().len(),
            2
        );
        assert_eq!(
            over_http(&CHECK, serving([("/.svn/wc.db", plain("Nothing here"))])).await,
            Verdict::Pass
        );
    }
}
