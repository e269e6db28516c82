//! Downloads a publisher's file to an unnamed temporary file, with retries and a size limit.

use std::fs::File;
use std::io::Seek;
use std::path::Path;
use std::time::Duration;

use reqwest::header::HeaderValue;
use reqwest::redirect::Policy;
use tokio::io::AsyncWriteExt;

use super::FeedError;
use crate::outbound::{self, retry_after};

pub(super) struct Downloader {
    client: reqwest::Client,
    /// The wait before the second attempt. It doubles for each further attempt.
    backoff: Duration,
}

enum AttemptError {
    /// A retry may succeed, but the publisher asked to wait at least this long.
    Transient(String, Duration),
    Permanent(FeedError),
}

impl Downloader {
    pub(super) fn new(backoff: Duration) -> Result<Self, FeedError> {
        // This client does not pass the gate and may send an API key, so it follows redirects only
        // within the first origin.
        let same_origin = Policy::custom(|hop| {
            let stays = hop
                .previous()
                .first()
                .is_some_and(|first| first.origin() == hop.url().origin());
            if stays && hop.previous().len() <= MAX_REDIRECTS {
                hop.follow()
            } else {
                hop.stop()
            }
        });
        let builder = outbound::builder()
            .redirect(same_origin)
            .connect_timeout(Duration::from_secs(15));
        let client = builder
            .read_timeout(Duration::from_secs(120))
            .timeout(Duration::from_secs(3600))
            .build();
        Ok(Self {
            client: client.map_err(|_| FeedError::Download("TLS could not be set up".into()))?,
            backoff,
        })
    }

    /// Downloads `url` into `folder`. `key` is the NVD API key. No error quotes the key, the URL or
    /// the response body.
    pub(super) async fn fetch(
        &self,
        url: &str,
        key: Option<&HeaderValue>,
        folder: &Path,
    ) -> Result<File, FeedError> {
        tokio::fs::create_dir_all(folder)
            .await
            .map_err(|error| FeedError::from(error).context(&folder.to_string_lossy()))?;
        let mut tries = 0;
        loop {
            let (cause, delay) = match self.attempt(url, key, folder).await {
                Ok(file) => return Ok(file),
                Err(AttemptError::Permanent(error)) => return Err(error),
                Err(AttemptError::Transient(cause, delay)) => (cause, delay),
            };
            tries += 1;
            if tries == MAX_TRIES || delay > MAX_RETRY_AFTER {
                return Err(FeedError::Download(cause));
            }
            tokio::time::sleep(delay.max(self.backoff * (1 << (tries - 1)))).await;
        }
    }

    async fn attempt(
        &self,
        url: &str,
        key: Option<&HeaderValue>,
        folder: &Path,
    ) -> Result<File, AttemptError> {
        let transient = |cause: &str| AttemptError::Transient(cause.to_owned(), Duration::ZERO);
        let permanent =
            |cause: &str| AttemptError::Permanent(FeedError::Download(cause.to_owned()));
        let mut request = self.client.get(url);
        if let Some(key) = key {
            request = request.header("apiKey", key);
        }
        let mut response = request.send().await.map_err(|error| {
            if error.is_builder() {
                permanent("its entry in source_urls is not a URL")
            } else if error.is_timeout() {
                transient("the request to the publisher timed out")
            } else {
                permanent("the publisher could not be reached; without internet access, use `vedette feeds update --from FILE`")
            }
        })?;
        let status = response.status().as_u16();
        let status_message = format!("the publisher answered with HTTP status {status}");
        match status {
            200 => {}
            // The NVD throttles with 403.
            403 | 429 | 500.. => {
                return Err(AttemptError::Transient(
                    status_message,
                    retry_after(&response).unwrap_or_default(),
                ));
            }
            300..400 => {
                return Err(permanent(
                    "the publisher redirects to another site; if you trust it, name it in source_urls",
                ));
            }
            404 if key.is_some() => {
                return Err(permanent(&format!(
                    "{status_message}, as it does for a wrong NVD_API_KEY"
                )));
            }
            _ => return Err(permanent(&status_message)),
        }
        let declared_length = response.content_length().unwrap_or(0);
        let (mut file, mut length) = (tokio::fs::File::from_std(tempfile::tempfile_in(folder)?), 0);
        while let Some(chunk) = response
            .chunk()
            .await
            .map_err(|_| transient("the download was interrupted"))?
        {
            length += chunk.len() as u64;
            if length.max(declared_length) > MAX_BYTES {
                return Err(permanent("the download is larger than 2 GiB"));
            }
            file.write_all(&chunk).await?;
        }
        file.flush().await?;
        let mut file = file.into_std().await;
        file.rewind()?;
        Ok(file)
    }
}

impl From<std::io::Error> for AttemptError {
    fn from(error: std::io::Error) -> Self {
        Self::Permanent(error.into())
    }
}

const MAX_TRIES: u32 = 4;
const MAX_REDIRECTS: usize = 5;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);
const MAX_BYTES: u64 = 2 << 30;
