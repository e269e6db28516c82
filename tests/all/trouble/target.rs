//! The estate that the rescans target, and the real fixes that can be made to it.

use strum::VariantArray;

use super::kinds::Page;

/// The estate with all its vulnerabilities, or with one of them fixed.
pub(super) struct TargetEstate(pub Option<Fix>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub(super) enum Fix {
    FileRemoved,
    FileDenied,
    SitePasswordSet,
    StorePasswordSet,
    PortClosed,
    NameDeleted,
}

impl Fix {
    /// Returns the check and the host of the finding that this fix closes.
    pub(super) fn closes(self) -> (&'static str, &'static str) {
        match self {
            Self::FileRemoved => ("exposed_git", "dev.acme.test"),
            Self::FileDenied => ("exposed_env", "api.acme.test"),
            Self::SitePasswordSet => ("directory_listing", "admin.acme.test"),
            Self::StorePasswordSet | Self::PortClosed => ("redis_no_auth", "127.0.0.1"),
            Self::NameDeleted => ("exposed_git", "mail.acme.test"),
        }
    }

    /// Returns whether this fix may add or remove the asset or finding on this inventory line.
    pub(super) fn touches(self, line: &str, store_port: u16) -> bool {
        let (check, host) = self.closes();
        match self {
            Self::FileRemoved | Self::FileDenied | Self::StorePasswordSet => {
                line.contains(check) && line.contains(host)
            }
            Self::SitePasswordSet | Self::NameDeleted => line.contains(host),
            Self::PortClosed => line.contains(&format!(":{store_port}/")),
        }
    }
}

impl TargetEstate {
    pub(super) fn has_name(&self, name: &str) -> bool {
        let is_listed = ["", "www.", "dev.", "api.", "admin.", "mail."]
            .iter()
            .any(|label| name == format!("{label}acme.test"));
        is_listed && (name != "mail.acme.test" || self.0 != Some(Fix::NameDeleted))
    }

    pub(super) fn page(&self, host: &str, path: &str) -> Page {
        let label = host.split('.').next().unwrap_or_default();
        match (label, path, self.0) {
            _ if !self.has_name(host) => Page::titled(404, "Unknown site", ""),
            ("admin", _, Some(Fix::SitePasswordSet)) => {
                Page(401, "www-authenticate: Basic\r\n", "Sign in".to_owned())
            }
            ("api", "/.env", Some(Fix::FileDenied)) => Page::titled(403, "Forbidden", ""),
            ("dev", "/.git/HEAD" | "/.git/config", Some(Fix::FileRemoved)) => {
                Page::titled(404, "Not found", "")
            }
            ("dev" | "mail" | "www", "/.git/HEAD", _) => Page::text("ref: refs/heads/main\n"),
            ("dev" | "mail" | "www", "/.git/config", _) => {
                Page::text("[core]\n\trepositoryformatversion = 0\n")
            }
            ("api" | "www", "/.env", _) => {
                Page::text("APP_ENV=production\nDB_PASSWORD=walnut-tree\n")
            }
            ("admin", "/", _) => Page::titled(200, "Back office", "<a href='/files/'>Files</a>"),
            ("admin", "/files/", _) => Page::titled(
                200,
                "Index of /files/",
                "<a href='../'>Parent Directory</a>",
            ),
            ("www", "/", _) => Page::titled(
                200,
                "Acme",
                "<a href='/login'>Sign in</a><a href='/about?lang=en'>About</a>",
            ),
            ("www", "/login", _) => Page::titled(200, "Sign in to Acme", LOGIN_FORM),
            ("www", "/about", _) => Page::titled(200, "About Acme", "Since 1949."),
            (_, "/", _) => Page::titled(200, host, "Welcome"),
            _ => Page::titled(404, "Not found", ""),
        }
    }

    /// Returns the reply to a command, or `None` to disconnect, as Redis does when it receives
    /// HTTP.
    pub(super) fn redis_reply(&self, command: &str) -> Option<&'static str> {
        Some(match command {
            _ if !command.starts_with('*') => return None,
            _ if self.0 == Some(Fix::StorePasswordSet) => "-NOAUTH Authentication required.\r\n",
            _ if command.contains("INFO") => "$32\r\n# Server\r\nredis_version:7.0.15\r\n\r\n",
            _ if command.contains("PING") => "+PONG\r\n",
            _ => ":0\r\n",
        })
    }
}

const LOGIN_FORM: &str =
    "<form method=post action=/session><input name=user><input type=password name=password></form>";
