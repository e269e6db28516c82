//! The Wayback Machine's index of archived URLs. A resume key follows an empty line when there is more.

use url::Url;

use super::driver::in_query;
use super::{Fault, Listing, Source};
use crate::model::DomainName;

pub(super) const SOURCE: Source = Source { id: "wayback", base_url: "https://web.archive.org", request, read };

fn request(domain: &DomainName, cursor: Option<&str>) -> String {
    let decoded =
        |key: &str| percent_encoding::percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned();
    let resume = cursor.map(|key| format!("&resumeKey={}", in_query(&decoded(key)))).unwrap_or_default();
    // The resume key is wrong unless `urlkey` is among the fields.
    format!(
        "/cdx/search/cdx?url=*.{domain}/*&fl=original,urlkey&collapse=urlkey&limit=50000&showResumeKey=true{resume}"
    )
}

fn read(body: &str) -> Result<Listing, Fault> {
    if body.trim_start().starts_with('<') {
        return Err(Fault::Unreadable);
    }
    let (rows, key) = body.trim_end().rsplit_once("\n\n").unwrap_or((body, ""));
    let urls: Vec<Url> = rows.lines().filter_map(|line| Url::parse(line.split(' ').next()?).ok()).collect();
    let mut names: Vec<String> = urls.iter().filter_map(|url| url.host_str().map(str::to_owned)).collect();
    names.dedup();
    Ok(Listing { names, urls, next: Some(key.trim().to_owned()).filter(|key| !key.is_empty()) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_and_the_resume_key_are_read() {
        let page = read(
            "http://a.acme.test:80/x test,acme,a)/x\nhttp://%zz/\nhttps://me@b.acme.test/ k\n\ntest%2Cacme+2020\n",
        )
        .unwrap();
        assert_eq!(page.names, ["a.acme.test", "b.acme.test"]);
        assert_eq!(page.urls[0].as_str(), "http://a.acme.test/x");
        assert!(
            request(&"acme.test".parse().unwrap(), page.next.as_deref()).ends_with("&resumeKey=test%2Cacme%202020")
        );
    }
}
