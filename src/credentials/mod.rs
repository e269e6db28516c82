//! Secrets that Vedette stores for its users, encrypted under the key of the installation.
//!
//! `encryption` owns the key and the cipher. `sessions` uses it for the cookies and headers of
//! authenticated scans, and the `alerts` module uses it for the addresses of webhooks.

mod deprecated;
mod encryption;
mod sessions;

pub use encryption::secret_key;
pub(crate) use encryption::{decrypt, encrypt};
pub use sessions::EncryptedSession;
pub(crate) use sessions::decrypt_sessions;
