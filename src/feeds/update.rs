//! Refreshes the local copies, from their publishers or from files.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::civil::Date;
use reqwest::header::HeaderValue;
use serde::Serialize;

use super::copy::{self, CopyHeader};
use super::download::Downloader;
use super::nvd_api::Journal;
use super::writer::{CommitMode, Writer};
use super::{Feed, FeedError, input};
use crate::settings::Config;

/// Downloads feeds from their publishers.
pub struct Updater {
    pub(super) home: PathBuf,
    pub(super) base_urls: BTreeMap<String, String>,
    pub(super) nvd_key: Option<String>,
    /// The wait between requests to the NVD without a key, and before the first retry of any
    /// download.
    pub(super) request_interval: Duration,
}

/// The result of updating one feed. After an error the local copy is unchanged, except that each
/// CDN's ranges are updated separately.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UpdateReport {
    pub feed: Feed,
    pub outcome: Result<Loaded, FeedError>,
}

/// A summary of a local copy that was just written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Loaded {
    pub feed: Feed,
    /// The number of records in the whole copy. [`Feed::unit`] says what they are.
    pub count: usize,
    pub published: Option<Date>,
}

#[derive(Clone, Copy, Debug)]
pub enum Progress {
    Started(Feed),
    /// This is reported after each page of the NVD API.
    Fetched {
        done: u64,
        total: u64,
    },
}

/// Loads the feed in a file, whichever it is. This blocks until the whole file has been read.
///
/// NVD files, OSV advisories and CDN lists come in parts, so they are merged into the local copy.
/// Any other feed replaces it.
pub fn import(home: &Path, path: &Path) -> Result<Loaded, FeedError> {
    let load = || {
        if !std::fs::metadata(path)?.is_file() {
            return Err(FeedError::Io(
                "it is not a regular file; name each file to load".into(),
            ));
        }
        let mut writer = Writer::new(home)?;
        let input::Contents { feed, published } =
            input::read(File::open(path)?, &mut |record| writer.put(&record))?;
        let mode = if matches!(feed, Feed::Nvd | Feed::Osv | Feed::Cdn) {
            CommitMode::Merge
        } else {
            CommitMode::Replace
        };
        Ok(Loaded::new(feed, &writer.commit(feed, published, mode)?))
    };
    load().map_err(|error| error.context(&path.to_string_lossy()))
}

impl Updater {
    /// Creates an updater, which takes the optional NVD API key from `NVD_API_KEY`.
    pub fn new(config: &Config) -> Self {
        let nvd_key = std::env::var("NVD_API_KEY")
            .ok()
            .filter(|key| !key.trim().is_empty());
        Self {
            home: config.home.clone(),
            base_urls: config.source_urls.clone(),
            nvd_key,
            request_interval: REQUEST_INTERVAL,
        }
    }

    /// Downloads each feed in turn. A feed that fails does not stop the others.
    pub async fn update(
        &self,
        feeds: &[Feed],
        mut progress: impl FnMut(Progress) + Send,
    ) -> Vec<UpdateReport> {
        let mut reports = Vec::new();
        for &feed in feeds {
            progress(Progress::Started(feed));
            let outcome = match Downloader::new(self.request_interval) {
                Ok(downloader) if feed == Feed::Nvd => {
                    self.sync_nvd(&downloader, &mut progress).await
                }
                Ok(downloader) => self.fetch_files(&downloader, feed).await,
                Err(error) => Err(error),
            };
            reports.push(UpdateReport {
                feed,
                outcome: outcome.map(|header| Loaded::new(feed, &header)),
            });
        }
        reports
    }

    /// Downloads every file of a feed, even after an error, and returns the first error.
    async fn fetch_files(
        &self,
        downloader: &Downloader,
        feed: Feed,
    ) -> Result<CopyHeader, FeedError> {
        let mut outcome = None;
        for (_, base, path) in FILES.iter().filter(|(file_feed, ..)| *file_feed == feed) {
            let fetched = self
                .fetch_file(downloader, feed, &self.url(feed, base, path))
                .await;
            if !matches!(outcome, Some(Err(_))) {
                outcome =
                    Some(fetched.map_err(|error| error.context(path.trim_start_matches('/'))));
            }
        }
        outcome.unwrap_or(Err(FeedError::Missing(feed)))
    }

    async fn fetch_file(
        &self,
        downloader: &Downloader,
        feed: Feed,
        url: &str,
    ) -> Result<CopyHeader, FeedError> {
        let file = downloader
            .fetch(url, None, &copy::folder(&self.home))
            .await?;
        let home = self.home.clone();
        blocking(move || {
            let mut writer = Writer::new(&home)?;
            let contents = input::read(file, &mut |record| writer.put(&record))?;
            if contents.feed != feed {
                return Err(FeedError::Content(format!(
                    "it is {}, not {feed}",
                    contents.feed
                )));
            }
            writer.commit(
                feed,
                contents.published,
                if feed == Feed::Cdn {
                    CommitMode::Merge
                } else {
                    CommitMode::ReplaceIfPlausible
                },
            )
        })
        .await
    }

    async fn sync_nvd(
        &self,
        downloader: &Downloader,
        progress: &mut (impl FnMut(Progress) + Send),
    ) -> Result<CopyHeader, FeedError> {
        let key = self
            .nvd_key
            .as_deref()
            .map(|key| HeaderValue::from_str(key.trim()))
            .transpose();
        let mut key =
            key.map_err(|_| FeedError::Download("NVD_API_KEY holds an invalid character".into()))?;
        if let Some(key) = &mut key {
            key.set_sensitive(true);
        }
        // The NVD allows 5 requests in 30 seconds, and 50 with a key.
        let request_interval = if key.is_some() {
            self.request_interval / 6
        } else {
            self.request_interval
        };
        let home = self.home.clone();
        let mut journal = blocking(move || Journal::open(&home)).await?;
        while !journal.cursor.done {
            let url = self.url(Feed::Nvd, NVD, &journal.request());
            let position = format!(
                "at CVE {}, where the next update will go on",
                journal.cursor.index
            );
            let page = downloader
                .fetch(&url, key.as_ref(), &copy::folder(&self.home))
                .await
                .map_err(|error| error.context(&position))?;
            journal = blocking(move || journal.add(page))
                .await
                .map_err(|error| error.context(&position))?;
            progress(Progress::Fetched {
                done: journal.cursor.index,
                total: journal.cursor.total,
            });
            if !journal.cursor.done {
                tokio::time::sleep(request_interval).await;
            }
        }
        blocking(move || journal.commit()).await
    }

    fn url(&self, feed: Feed, base: &str, path: &str) -> String {
        format!(
            "{}{path}",
            self.base_urls
                .get(feed.as_str())
                .map_or(base, |mirror| mirror.trim_end_matches('/'))
        )
    }
}

impl Loaded {
    fn new(feed: Feed, header: &CopyHeader) -> Self {
        Self {
            feed,
            count: header.count,
            published: header.published,
        }
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, FeedError> + Send + 'static,
) -> Result<T, FeedError> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|_| FeedError::Io("the update was interrupted".into()))?
}

const REQUEST_INTERVAL: Duration = Duration::from_millis(6500);
const NVD: &str = "https://services.nvd.nist.gov";

/// Each entry is a feed, its base URL, which `source_urls` can replace, and its path.
const FILES: &[(Feed, &str, &str)] = &[
    (
        Feed::Kev,
        "https://www.cisa.gov",
        "/sites/default/files/feeds/known_exploited_vulnerabilities.json",
    ),
    (
        Feed::Epss,
        "https://epss.empiricalsecurity.com",
        "/epss_scores-current.csv.gz",
    ),
    (
        Feed::Cwe,
        "https://cwe.mitre.org",
        "/data/xml/cwec_latest.xml.zip",
    ),
    (
        Feed::Capec,
        "https://capec.mitre.org",
        "/data/xml/capec_latest.xml",
    ),
    (
        Feed::Suffixes,
        "https://publicsuffix.org",
        "/list/public_suffix_list.dat",
    ),
    (Feed::Cdn, "https://api.cloudflare.com", "/client/v4/ips"),
    (Feed::Cdn, "https://api.fastly.com", "/public-ip-list"),
    (
        Feed::Cdn,
        "https://ip-ranges.amazonaws.com",
        "/ip-ranges.json",
    ),
    (
        Feed::Osv,
        "https://osv-vulnerabilities.storage.googleapis.com",
        "/npm/all.zip",
    ),
];
