//! Links that change something when they are merely followed.

use std::collections::HashSet;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use url::Url;

/// Whether a URL's path or query says that it signs out, deletes or otherwise acts. Such a URL is never requested.
pub fn changes_state(url: &Url) -> bool {
    static KNOWN: LazyLock<HashSet<&str>> = LazyLock::new(|| ACTIONS.split_whitespace().collect());
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let path = decode(url.path());
    let (folders, file) = path.rsplit_once('/').unwrap_or_default();
    let judged = if is_static_file(folders, file) { folders } else { &path };
    let words = words(&format!("{judged} {}", decode(url.query().unwrap_or_default())));
    let pairs = words.windows(2).map(<[String]>::concat);
    words.iter().cloned().chain(pairs).any(|word| KNOWN.contains(word.as_str()))
}

/// Whether a file is handed out whatever it is called. Its extension alone does not show that, since frameworks route
/// `/posts/1/delete.js` like `/posts/1/delete`. It must also lie among static files, or be named as a build names them.
fn is_static_file(folders: &str, file: &str) -> bool {
    let Some((stem, extension)) = file.rsplit_once('.').filter(|_| !file.contains(';')) else { return false };
    let is_built = stem.rsplit_once('.').is_some_and(|(_, mark)| mark == "min" || mark.contains(char::is_numeric));
    let is_among_static = folders.split('/').any(|folder| STATIC_FOLDERS.contains(&folder));
    STATIC_EXTENSIONS.contains(&extension) && (is_built || is_among_static)
}

/// Splits at punctuation and at the humps of camelCase.
fn words(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for c in text.chars() {
        if c.is_uppercase() && after_lower {
            spaced.push(' ');
        }
        after_lower = c.is_lowercase();
        spaced.extend(c.to_lowercase());
    }
    spaced.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

const ACTIONS: &str = "logout logoff signout signoff endsession disconnect delete del remove destroy erase wipe purge
    flush truncate drop unsubscribe optout deactivate disable revoke cancel terminate reset reboot restart shutdown
    poweroff kill quit uninstall unlink trash addtocart deleteaccount deleteuser deleteall
    abmelden ausloggen loeschen löschen deconnexion déconnexion supprimer cerrarsesion salir eliminar borrar sair excluir";

const STATIC_FOLDERS: [&str; 12] =
    ["static", "assets", "js", "css", "scripts", "dist", "build", "chunks", "vendor", "img", "images", "icons"];
const STATIC_EXTENSIONS: [&str; 8] = ["js", "mjs", "css", "map", "png", "svg", "ico", "gif"];

#[cfg(test)]
mod tests {
    use super::*;

    fn acts(path: &str) -> bool {
        changes_state(&Url::parse(&format!("https://acme.test{path}")).unwrap())
    }

    #[test]
    fn actions_are_recognised_however_they_are_written() {
        for path in
            ["/logout", "/users/sign_out", "/LogOff.aspx", "/a?action=delete&id=1", "/api/deleteUser", "/%6cogout"]
        {
            assert!(acts(path), "{path}");
        }
    }

    #[test]
    fn an_extension_makes_no_action_harmless() {
        let paths =
            "/files/delete/app.js /static/remove/a.png /posts/1/delete.js /js/logout;.js /js/a.js?action=delete";
        assert_eq!(paths.split(' ').find(|path| !acts(path)), None);
    }

    #[test]
    fn pages_and_files_are_not() {
        for path in
            ["/", "/login", "/blog/outline", "/models", "/static/logout-button.js", "/logout.8f3a1c.js", "/dropdown"]
        {
            assert!(!acts(path), "{path}");
        }
    }
}
