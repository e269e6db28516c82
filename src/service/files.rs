//! Short-lived signed links to stored files. The caller's role is checked when a link is created.
//! After that, the link alone grants access.

use bytes::Bytes;
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Code, Error, Result, Service};
use crate::model::{hmac, now};
use crate::service::NextStep;
use crate::store::{ArtefactError, FileRecord};

#[derive(Debug, Serialize, JsonSchema)]
pub struct FileLink {
    /// A path is one on `vedette serve`. It needs no token.
    pub url: String,
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
}

impl Service {
    /// Creates a link that expires after `lifetime`. Check first that the caller may read the file.
    pub async fn link(&self, file: &FileRecord, lifetime: SignedDuration) -> Result<FileLink> {
        let expires = (now() + lifetime).as_second();
        let url = match self
            .orchestrator
            .artefacts
            .presigned(&file.object_key, lifetime.unsigned_abs())
            .await?
        {
            Some(url) => url.into(),
            None => format!(
                "/api/v1/files/{}/content?expires={expires}&signature={}",
                file.id,
                sign(file, expires)?
            ),
        };
        Ok(FileLink {
            url,
            expires_at: Timestamp::from_second(expires).map_err(Error::internal)?,
        })
    }

    /// Returns the file that a link points to. A forged link, an expired link and a missing file
    /// all give the same error.
    pub async fn linked_file(&self, id: &str, expires: i64, signature: &str) -> Result<FileRecord> {
        let unknown = || {
            Error::new(Code::NotFound, "this link is wrong or has expired")
                .then(NextStep::RENEW_LINK)
        };
        let file = self
            .store()
            .begin_read()
            .await?
            .file(id)
            .await?
            .ok_or_else(unknown)?;
        let expected = sign(&file, expires)?;
        let is_signed = expected.len() == signature.len()
            && openssl::memcmp::eq(expected.as_bytes(), signature.as_bytes());
        if is_signed && now().as_second() < expires {
            Ok(file)
        } else {
            Err(unknown())
        }
    }

    /// Reads a file into memory. Use it only for files that are known to be small.
    pub(super) async fn read_file(&self, file: &FileRecord) -> Result<Vec<u8>> {
        let chunks: Vec<Bytes> = self
            .file_content(file)
            .await?
            .try_collect()
            .await
            .map_err(ArtefactError::from)?;
        Ok(chunks.concat())
    }

    /// Streams a file's content from the object store.
    pub async fn file_content(
        &self,
        file: &FileRecord,
    ) -> Result<BoxStream<'static, object_store::Result<Bytes>>> {
        Ok(self.orchestrator.artefacts.read(&file.object_key).await?)
    }
}

impl From<ArtefactError> for Error {
    fn from(error: ArtefactError) -> Self {
        match error {
            ArtefactError::Store(error) => error.into(),
            ArtefactError::Objects(object_store::Error::NotFound { .. }) => Self::new(
                Code::NotFound,
                "the object store has lost this file; the operator can restore it from a backup",
            ),
            other => {
                tracing::error!(cause = %other, "the object store failed");
                Self::new(
                    Code::Unavailable,
                    "the object store failed, and the log says why; try again in a moment",
                )
            }
        }
    }
}

fn sign(file: &FileRecord, expires: i64) -> Result<String> {
    let signature = hmac(
        file.link_key.as_bytes(),
        format!("{} {expires}", file.id).as_bytes(),
    );
    signature.map(hex::encode).map_err(Error::internal)
}

/// How long the links that tools return stay valid.
pub const LINK_LIFE: SignedDuration = SignedDuration::from_mins(5);

#[deprecated(note = "renamed to `FileLink`")]
pub type Link = FileLink;
