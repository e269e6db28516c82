use super::signs::{Proof, Sign, look_for};
use crate::checks::{Check, Run};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "exposed_working_copy",
    title: "A Subversion or Mercurial working copy can be downloaded",
    severity: Severity::High,
    cwe: 527,
    tests: "`/.svn/wc.db` is an SQLite database, or `/.hg/requires` lists a repository's features.",
    traffic: "GET of those two paths.",
    remedy: "Remove the folder from the web root or deny it, and replace every secret in its history.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(look_for(subject, SIGNS))),
};

const SIGNS: &[Sign] = &[
    Sign::new("Subversion working copy", Proof::Begins(b"SQLite format 3\0")).at(&[".svn/wc.db"]),
    Sign::new(
        "Mercurial repository",
        Proof::Test(|_, text| text.lines().any(|line| matches!(line, "revlogv1" | "share-safe"))),
    )
    .at(&[".hg/requires"]),
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::testing_site::*;

    #[tokio::test]
    async fn only_the_real_content_fails() {
        let files = [("/.svn/wc.db", plain("SQLite format 3\0")), ("/.hg/requires", plain("dotencode\nrevlogv1\n"))];
        assert_eq!(over_http(&CHECK, serving(files)).await.failures().len(), 2);
        assert_eq!(over_http(&CHECK, serving([("/.svn/wc.db", plain("Nothing here"))])).await, Verdict::Pass);
    }
}
