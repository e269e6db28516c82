//! Whole answers, kept as files in the home. One that cannot be read or written only costs a call.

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
        Self { folder: home.join("cache"), lifetime: Duration::from_hours(hours.into()), swept: Once::new() }
    }

    pub(super) fn read(&self, question: &str) -> Option<Listing> {
        let file = self.file(question);
        serde_json::from_slice(&fs::read(age(&file).filter(|age| *age < self.lifetime).map(|_| file)?).ok()?).ok()
    }

    pub(super) fn write(&self, question: &str, listing: &Listing) {
        if self.lifetime.is_zero() {
            return;
        }
        self.swept.call_once(|| {
            let files = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|file| file.path());
            files.filter(|file| age(file) > Some(LONGEST_LIFE)).for_each(|file| drop(fs::remove_file(file)));
        });
        let write = || -> io::Result<()> {
            fs::create_dir_all(&self.folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&serde_json::to_vec(listing)?)?;
            Ok(file.persist(self.file(question)).map(drop)?)
        };
        if let Err(error) = write() {
            tracing::warn!(%error, "a provider's answer could not be cached");
        }
    }

    fn file(&self, question: &str) -> PathBuf {
        self.folder.join(format!("{}.json", sha256(question.as_bytes())))
    }
}

fn age(file: &Path) -> Option<Duration> {
    fs::metadata(file).ok()?.modified().ok()?.elapsed().ok()
}

/// The most that `cache_hours` can be.
const LONGEST_LIFE: Duration = Duration::from_hours(720);

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn an_answer_lasts_its_lifetime_and_is_swept_after_a_month() {
        let home = tempfile::tempdir().unwrap();
        let (cache, listing) = (Cache::new(home.path(), 24), Listing::of(["a.acme.test".to_owned()]));
        cache.write("one", &listing);
        let aged = |hours| {
            let file = fs::File::options().write(true).open(cache.file("one")).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_hours(hours)).unwrap();
            cache.read("one")
        };
        assert_eq!((aged(23), aged(25), aged(721), cache.read("other")), (Some(listing.clone()), None, None, None));
        Cache::new(home.path(), 24).write("other", &listing);
        assert!(!cache.file("one").exists());
    }
}
