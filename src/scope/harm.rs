//! Recognises URLs that change state when they are merely requested, such as logout links.

use std::collections::HashSet;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use url::Url;

/// Returns whether the path or query of `url` names an action such as signing out or deleting. Such
/// a URL is never requested.
pub fn changes_state(url: &Url) -> bool {
    static ACTION_WORDS: LazyLock<HashSet<&str>> =
        LazyLock::new(|| ACTIONS.split_whitespace().collect());
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let path = decode(url.path());
    let (folders, file) = path.rsplit_once('/').unwrap_or_default();
    let checked_path = if is_static_file(folders, file) {
        folders
    } else {
        &path
    };
    let words = words(&format!(
        "{checked_path} {}",
        decode(url.query().unwrap_or_default())
    ));
    let pairs = words.windows(2).map(<[String]>::concat);
    words
        .iter()
        .cloned()
        .chain(pairs)
        .any(|word| ACTION_WORDS.contains(word.as_str()))
}

/// Returns whether `file` is a static file, whose name therefore cannot trigger an action.
///
/// The extension alone does not show that, because frameworks route `/posts/1/delete.js` like
/// `/posts/1/delete`. The file must also be in a static folder, or be named like build output.
fn is_static_file(folders: &str, file: &str) -> bool {
    let Some((stem, extension)) = file.rsplit_once('.').filter(|_| !file.contains(';')) else {
        return false;
    };
    let is_built = stem
        .rsplit_once('.')
        .is_some_and(|(_, mark)| mark == "min" || mark.contains(char::is_numeric));
    let is_among_static = folders
        .split('/')
        .any(|folder| STATIC_FOLDERS.contains(&folder));
    STATIC_EXTENSIONS.contains(&extension) && (is_built || is_among_static)
}

/// Splits `text` into lower-case words, at non-letters and at camelCase boundaries.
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
    spaced
        .split(|c: char| !c.is_alphabetic())
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

const ACTIONS: &str = "logout logoff signout signoff endsession disconnect delete del remove destroy erase wipe purge
    flush truncate drop unsubscribe optout deactivate disable revoke cancel terminate reset reboot restart shutdown
    poweroff kill quit uninstall unlink trash addtocart deleteaccount deleteuser deleteall
    abmelden ausloggen loeschen löschen deconnexion déconnexion supprimer cerrarsesion salir eliminar borrar sair excluir";

const STATIC_FOLDERS: [&str; 12] = [
    "static", "assets", "js", "css", "scripts", "dist", "build", "chunks", "vendor", "img",
    "images", "icons",
];
const STATIC_EXTENSIONS: [&str; 8] = ["js", "mjs", "css", "map", "png", "svg", "ico", "gif"];

#[cfg(test)]
mod tests {
    use super::*;

    fn is_action(path: &str) -> bool {
        changes_state(&Url::parse(&format!("https://acme.test{path}")).unwrap())
    }

    #[test]
    fn actions_are_recognised_however_they_are_written() {
        for path in [
            "/logout",
            "/users/sign_out",
            "/LogOff.aspx",
            "/a?action=delete&id=1",
            "/api/deleteUser",
            "/%6cogout",
        ] {
            assert!(is_action(path), "{path}");
        }
    }

    #[test]
    fn an_extension_makes_no_action_harmless() {
        let paths = "/files/delete/app.js /static/remove/a.png /posts/1/delete.js /js/logout;.js /js/a.js?action=delete";
        assert_eq!(paths.split(' ').find(|path| !is_action(path)), None);
    }

    #[test]
    fn ordinary_pages_and_static_files_are_not_actions() {
        for path in [
            "/",
            "/login",
            "/blog/outline",
            "/models",
            "/static/logout-button.js",
            "/logout.8f3a1c.js",
            "/dropdown",
        ] {
            assert!(!is_action(path), "{path}");
        }
    }
}
