//! Stores the content of files as objects, in S3 or in a folder of the home.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::signer::Signer;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::OnceCell;
use url::Url;

use super::StoreError;
use crate::model::{OrgId, RunId};
use crate::settings::{BucketUrl, Config};

/// The object store. The metadata of each object is a [`super::FileRecord`] in the database.
pub struct Artefacts {
    folder: PathBuf,
    bucket: Option<BucketUrl>,
    /// The S3 client is built on first use, because most commands never need it.
    client: OnceCell<Arc<AmazonS3>>,
}

#[derive(Debug, thiserror::Error)]
pub enum ArtefactError {
    #[error("the object store failed: {0}")]
    Objects(#[from] object_store::Error),
    #[error("a file cannot be written: {0}")]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Artefacts {
    pub fn new(config: &Config) -> Self {
        Self {
            folder: config.home.join("artefacts"),
            bucket: config.bucket.clone(),
            client: OnceCell::new(),
        }
    }

    /// Reduces a file name to letters, digits, `-`, `_` and inner dots. A long name keeps its end,
    /// because that holds the extension.
    pub fn safe_name(name: &str) -> String {
        let safe = name.replace(
            |c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c),
            "_",
        );
        let safe = safe[safe.len().saturating_sub(120)..].trim_matches(['.', '-']);
        if safe.is_empty() { "file" } else { safe }.to_owned()
    }

    /// Returns a new, unique object key. `name` must come from [`Self::safe_name`].
    pub fn new_key(org_id: &OrgId, run_id: &RunId, file_type: &str, name: &str) -> String {
        // The masks set the version and variant bits of a version 4 UUID.
        let bits = rand::random::<u128>() & !(0xf << 76 | 0x3 << 62) | (0x4 << 76 | 0x2 << 62);
        let mut uuid = format!("{bits:032x}");
        for position in [20, 16, 12, 8] {
            uuid.insert(position, '-');
        }
        format!("organizations/{org_id}/scans/{run_id}/{file_type}/{uuid}-{name}")
    }

    /// Uploads `content` from its current position, as a multipart upload if it is large.
    pub async fn put(&self, key: &str, mut content: tokio::fs::File) -> Result<(), ArtefactError> {
        let mut upload =
            BufWriter::new(self.objects().await?, self.path(key)).with_max_concurrency(2);
        let mut buffer = vec![0; 1 << 16];
        loop {
            match content.read(&mut buffer).await? {
                0 => return Ok(upload.shutdown().await?),
                length => upload.write_all(&buffer[..length]).await?,
            }
        }
    }

    /// Returns whether an object with this key exists.
    pub async fn holds(&self, key: &str) -> Result<bool, ArtefactError> {
        match self.objects().await?.head(&self.path(key)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            other => Ok(other.map(|_| true)?),
        }
    }

    pub async fn read(
        &self,
        key: &str,
    ) -> Result<BoxStream<'static, object_store::Result<Bytes>>, ArtefactError> {
        Ok(self
            .objects()
            .await?
            .get(&self.path(key))
            .await?
            .into_stream())
    }

    pub async fn delete(&self, key: &str) -> Result<(), ArtefactError> {
        match self.objects().await?.delete(&self.path(key)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            other => Ok(other?),
        }
    }

    /// Returns a presigned URL that the object store serves itself, or `None` if users cannot reach
    /// the object store directly.
    pub async fn presigned(
        &self,
        key: &str,
        lifetime: Duration,
    ) -> Result<Option<Url>, ArtefactError> {
        let Some(bucket) = self.bucket.as_ref().filter(|bucket| bucket.direct_links) else {
            return Ok(None);
        };
        Ok(Some(
            self.s3(bucket)
                .await?
                .signed_url(http::Method::GET, &self.path(key), lifetime)
                .await?,
        ))
    }

    fn path(&self, key: &str) -> Path {
        format!(
            "{}/{key}",
            self.bucket.as_ref().map_or("", |bucket| &bucket.prefix)
        )
        .into()
    }

    async fn objects(&self) -> Result<Arc<dyn ObjectStore>, ArtefactError> {
        if let Some(bucket) = &self.bucket {
            return Ok(self.s3(bucket).await?);
        }
        tokio::fs::create_dir_all(&self.folder).await?;
        Ok(Arc::new(
            LocalFileSystem::new_with_prefix(&self.folder)?.with_automatic_cleanup(true),
        ))
    }

    async fn s3(&self, url: &BucketUrl) -> Result<Arc<AmazonS3>, ArtefactError> {
        let client = self.client.get_or_try_init(async || {
            // A static key keeps the client from asking a metadata service for credentials.
            let mut builder = AmazonS3Builder::new()
                .with_access_key_id(&url.key_id)
                .with_secret_access_key(&url.secret)
                .with_bucket_name(&url.bucket)
                .with_region(&url.region)
                .with_retry(RetryConfig {
                    max_retries: 2,
                    retry_timeout: Duration::from_secs(15),
                    ..RetryConfig::default()
                });
            if let Some(endpoint) = &url.endpoint {
                builder = builder
                    .with_endpoint(endpoint)
                    .with_allow_http(endpoint.starts_with("http:"));
            }
            builder.build().map(Arc::new)
        });
        Ok(client.await?.clone())
    }
}
