//! Classifies a site's front page by fixed rules, for example as a login page or a parked domain.

mod deprecated;

pub use self::deprecated::*;
use super::html::Page;
use crate::net::http::Response;

crate::model::vocabulary! {
    pub enum PageType { App, LoginWall, Parked, DefaultInstall, Placeholder, Error }
}

/// Classifies a page. A page that matches no rule is taken to be an application.
pub fn of(response: &Response, page: &Page) -> PageType {
    let title = page.title.as_deref().unwrap_or_default().to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| title.contains(phrase));
    match response.status {
        _ if is_default_page(response, page) => PageType::DefaultInstall,
        401 | 407 => PageType::LoginWall,
        400.. => PageType::Error,
        _ if says(&["for sale", "parked"]) => PageType::Parked,
        _ if says(&["coming soon", "under construction"]) => PageType::Placeholder,
        _ if says(&["sign in", "sign-in", "log in", "login"]) && !page.forms.is_empty() => {
            PageType::LoginWall
        }
        _ => PageType::App,
    }
}

/// Returns whether the page is the default page that ships with a web server.
pub fn is_default_page(response: &Response, page: &Page) -> bool {
    let title = page.title.as_deref().unwrap_or_default().to_lowercase();
    DEFAULT_PAGE_TITLES
        .iter()
        .any(|stock| title.contains(stock))
        || response.text().contains("<h1>It works!</h1>")
}

const DEFAULT_PAGE_TITLES: [&str; 7] = [
    "welcome to nginx",
    "welcome to openresty",
    "default page",
    "test page for",
    "iis windows",
    "caddy works",
    "apache tomcat",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_type_has_its_rule_and_the_rest_is_an_application() {
        let pages = [
            (
                200,
                "<title>Welcome to nginx!</title>",
                PageType::DefaultInstall,
            ),
            (401, "", PageType::LoginWall),
            (
                200,
                "<title>Sign in</title><form><input name=u></form>",
                PageType::LoginWall,
            ),
            (200, "<title>How to log in</title>", PageType::App),
            (
                200,
                "<title>This domain is for sale</title>",
                PageType::Parked,
            ),
            (200, "<title>Coming soon</title>", PageType::Placeholder),
            (500, "<title>Shop</title>", PageType::Error),
        ];
        for (status, body, expected) in pages {
            let response = Response::made_up(
                "https://acme.test/",
                status,
                &[("content-type", "text/html")],
                body,
            );
            assert_eq!(of(&response, &Page::read(&response)), expected, "{body}");
        }
    }
}
