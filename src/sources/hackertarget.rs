//! HackerTarget: lines of `host,address`. Its errors come as text under status 200.

use super::{Fault, Listing, Source};

pub(super) const SOURCE: Source = Source {
    id: "hackertarget",
    base_url: "https://api.hackertarget.com",
    request: |domain, _| format!("/hostsearch/?q={domain}"),
    read,
};

fn read(body: &str) -> Result<Listing, Fault> {
    let rows = body.lines().filter_map(|line| line.split_once(',')).filter(|(host, _)| !host.contains(' '));
    let names: Vec<String> = rows.map(|(host, _)| host.to_owned()).collect();
    let said = body.trim().to_lowercase();
    if said.contains("api count exceeded") {
        return Err(Fault::RateLimited);
    }
    if names.is_empty() && !said.is_empty() && !said.starts_with("no ") {
        return Err(Fault::Unreadable);
    }
    Ok(Listing { names, ..Listing::default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_not_an_empty_list() {
        assert_eq!(read("errors.acme.test,192.0.2.1\n").unwrap().names, ["errors.acme.test"]);
        assert_eq!(read("API count exceeded"), Err(Fault::RateLimited));
        assert_eq!(read("error check your search parameter"), Err(Fault::Unreadable));
        assert_eq!(read("No records found"), Ok(Listing::default()));
    }
}
