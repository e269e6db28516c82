//! A file cache of complete provider results, kept in the home. Cache errors are not fatal, because
//! a miss only costs another call.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use super::Listing;
use crate::model::sha256;

pub(super) struct Cache {
    folder: PathBuf,
    lifetime: Duration,
    swept: Once,
}

impl Cache {
    pub(super) fn new(home: &Path, hours: u32) -> Self {
        Self {
            folder: home.join("cache"),
            lifetime: Duration::from_hours(hours.into()),
            swept: Once::new(),
        }
    }

    /// Returns `None` if the entry is missing, expired or unreadable.
    pub(super) fn read(&self, key: &str) -> Option<Listing> {
        let file = self.file(key);
        if age(&file)? >= self.lifetime {
            return None;
        }
        serde_json::from_slice(&fs::read(file).ok()?).ok()
    }

    /// Stores an entry atomically. The first write also deletes entries that no setting could still
    /// use.
    pub(super) fn write(&self, key: &str, listing: &Listing) {
        if self.lifetime.is_zero() {
            return;
        }
        self.swept.call_once(|| {
            let files = fs::read_dir(&self.folder)
                .into_iter()
                .flatten()
                .flatten()
                .map(|file| file.path());
            for file in files {
                if age(&file) > Some(MAX_LIFETIME) {
                    // A file that cannot be deleted now is tried again in the next run.
                    let _ = fs::remove_file(file);
                }
            }
        });
        let write = || -> io::Result<()> {
            fs::create_dir_all(&self.folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&serde_json::to_vec(listing)?)?;
            file.persist(self.file(key))?;
            Ok(())
        };
        if let Err(error) = write() {
            tracing::warn!(%error, "a provider's response could not be cached");
        }
    }

    fn file(&self, key: &str) -> PathBuf {
        self.folder.join(format!("{}.json", sha256(key.as_bytes())))
    }
}

fn age(file: &Path) -> Option<Duration> {
    fs::metadata(file).ok()?.modified().ok()?.elapsed().ok()
}

/// The largest value that `cache_hours` accepts.
const MAX_LIFETIME: Duration = Duration::from_hours(720);

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn an_entry_expires_after_its_lifetime_and_is_deleted_after_a_month() {
        let home = tempfile::tempdir().unwrap();
        let (cache, listing) = (
            Cache::new(home.path(), 24),
            Listing::of(["a.acme.test".to_owned()]),
        );
        cache.write("one", &listing);
        let aged = |hours| {
            let file = fs::File::options()
                .write(true)
                .open(cache.file("one"))
                .unwrap();
            file.set_modified(SystemTime::now() - Duration::from_hours(hours))
                .unwrap();
            cache.read("one")
        };
        assert_eq!(
            (aged(23), aged(25), aged(721), cache.read("other")),
            (Some(listing.clone()), None, None, None)
        );
        Cache::new(home.path(), 24).write("other", &listing);
        assert!(!cache.file("one").exists());
    }
}
