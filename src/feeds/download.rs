//! Fetches a publisher's file into a nameless one on disk, with retries and a limit.

use std::fs::File;
use std::io::Seek;
use std::path::Path;
use std::time::Duration;

use reqwest::header::HeaderValue;
use reqwest::redirect::Policy;
use tokio::io::AsyncWriteExt;

use super::FeedError;
use crate::sources::{client_builder, retry_after};

pub(super) struct Downloader {
    client: reqwest::Client,
    /// Before the second try. It doubles for each one after.
    pause: Duration,
}

enum Failure {
    /// Another try may go better, though not before this long.
    Passing(String, Duration),
    Lasting(FeedError),
}

impl Downloader {
    pub(super) fn new(pause: Duration) -> Result<Self, FeedError> {
        // This client does not pass the gate, and may carry a key, so it never leaves the origin that it was given.
        let same_origin = Policy::custom(|hop| {
            let stays = hop.previous().first().is_some_and(|first| first.origin() == hop.url().origin());
            if stays && hop.previous().len() <= MAX_REDIRECTS { hop.follow() } else { hop.stop() }
        });
        let builder = client_builder().redirect(same_origin).connect_timeout(Duration::from_secs(15));
        let client = builder.read_timeout(Duration::from_secs(120)).timeout(Duration::from_secs(3600)).build();
        Ok(Self { client: client.map_err(|_| FeedError::Download("TLS could not be set up".into()))?, pause })
    }

    /// `key` is the NVD's. No error repeats it, the URL or the publisher's words.
    pub(super) async fn fetch(&self, url: &str, key: Option<&HeaderValue>, folder: &Path) -> Result<File, FeedError> {
        tokio::fs::create_dir_all(folder)
            .await
            .map_err(|error| FeedError::from(error).within(&folder.to_string_lossy()))?;
        let mut tries = 0;
        loop {
            let (cause, asked) = match self.attempt(url, key, folder).await {
                Ok(file) => return Ok(file),
                Err(Failure::Lasting(error)) => return Err(error),
                Err(Failure::Passing(cause, asked)) => (cause, asked),
            };
            tries += 1;
            if tries == MAX_TRIES || asked > MAX_RETRY_AFTER {
                return Err(FeedError::Download(cause));
            }
            tokio::time::sleep(asked.max(self.pause * (1 << (tries - 1)))).await;
        }
    }

    async fn attempt(&self, url: &str, key: Option<&HeaderValue>, folder: &Path) -> Result<File, Failure> {
        let passing = |cause: &str| Failure::Passing(cause.to_owned(), Duration::ZERO);
        let lasting = |cause: &str| Failure::Lasting(FeedError::Download(cause.to_owned()));
        let request = key.into_iter().fold(self.client.get(url), |request, key| request.header("apiKey", key));
        let mut reply = request.send().await.map_err(|error| match error {
            _ if error.is_builder() => lasting("its entry in source_urls is not a URL"),
            _ if error.is_timeout() => passing("the publisher did not answer in time"),
            _ => lasting(
                "the publisher could not be reached; without internet access, use `vedette feeds update --from FILE`",
            ),
        })?;
        let status = reply.status().as_u16();
        let answered = format!("the publisher answered with HTTP status {status}");
        match status {
            200 => {}
            // The NVD throttles with 403.
            403 | 429 | 500.. => return Err(Failure::Passing(answered, retry_after(&reply).unwrap_or_default())),
            300..400 => {
                return Err(lasting(
                    "the publisher redirects to another site; if you trust it, name it in source_urls",
                ));
            }
            404 if key.is_some() => return Err(lasting(&format!("{answered}, as it does for a wrong NVD_API_KEY"))),
            _ => return Err(lasting(&answered)),
        }
        let announced = reply.content_length().unwrap_or(0);
        let (mut file, mut length) = (tokio::fs::File::from_std(tempfile::tempfile_in(folder)?), 0);
        while let Some(chunk) = reply.chunk().await.map_err(|_| passing("the download broke off"))? {
            length += chunk.len() as u64;
            if length.max(announced) > MAX_BYTES {
                return Err(lasting("the download is larger than 2 GiB"));
            }
            file.write_all(&chunk).await?;
        }
        file.flush().await?;
        let mut file = file.into_std().await;
        file.rewind()?;
        Ok(file)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Lasting(error.into())
    }
}

const MAX_TRIES: u32 = 4;
const MAX_REDIRECTS: usize = 5;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);
const MAX_BYTES: u64 = 2 << 30;
