//! The kinds of network failure between the scanner and an estate that has not changed.

use strum::VariantArray;

#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub(super) enum Trouble {
    BlockPage,
    MaintenancePage,
    NotAcceptable,
    RateLimit,
    PortalPage,
    PortalRedirect,
    ProxyAsksForPassword,
    EverythingMissing,
    EmptyPages,
    RandomPages,
    /// The front page still works in this variant and the next.
    ApplicationFails,
    BanBehindFront,
    ConnectionsReset,
    HalfOfConnectionsReset,
    ResponsesTruncated,
    ServersHang,
    FirewallRejects,
    FirewallDrops,
    ResolverSilent,
    ResolverLosesHalf,
    ResolverFails,
    ResolverRefuses,
    ResolverDeniesEverything,
    ResolverHasNoData,
    ResolverInvents,
}

/// An HTTP response: a status, a header line (which may be empty) and a body.
pub(super) struct Page(pub u16, pub &'static str, pub String);

impl Trouble {
    /// Returns the page that is served instead of the site's own, if this trouble has one.
    pub(super) fn page(self, path: &str) -> Option<Page> {
        let titled = |status, title: &str| Page::titled(status, title, "Ask the help desk.");
        Some(match self {
            Self::BlockPage => titled(403, "Zugriff verweigert"),
            Self::MaintenancePage => titled(503, "Back soon"),
            Self::NotAcceptable => titled(406, "Not Acceptable"),
            Self::RateLimit => titled(429, "Slow down"),
            Self::PortalPage => Page::titled(200, "Guest network", PORTAL_FORM),
            Self::PortalRedirect => Page(
                302,
                "location: http://portal.hotel.example/welcome\r\n",
                String::new(),
            ),
            Self::ProxyAsksForPassword => Page(
                407,
                "proxy-authenticate: Basic\r\n",
                "Who are you?".to_owned(),
            ),
            Self::EverythingMissing => titled(404, "No such application"),
            Self::EmptyPages => Page(200, "", String::new()),
            Self::RandomPages => {
                let words = [(); 3].map(|()| vedette::model::random_word());
                Page::titled(
                    200,
                    &words[0],
                    &format!("<a href='/{}'>{}</a>", words[1], words[2]),
                )
            }
            Self::ApplicationFails if path != "/" => titled(500, "Something went wrong"),
            Self::BanBehindFront if path != "/" => titled(403, "Your address has been noted"),
            _ => return None,
        })
    }
}

impl Page {
    pub(super) fn titled(status: u16, title: &str, body: &str) -> Self {
        Self(
            status,
            "content-type: text/html\r\n",
            format!("<html><title>{title}</title><body>{body}</body></html>"),
        )
    }

    pub(super) fn text(body: &str) -> Self {
        Self(200, "content-type: text/plain\r\n", body.to_owned())
    }
}

const PORTAL_FORM: &str =
    "<form method=post action=/join><input name=room><input type=password name=code></form>";
