//! Secrets at rest, under this installation's key.

use std::fs::OpenOptions;
use std::io::{self, Write};

use openssl::symm::{Cipher, decrypt_aead, encrypt_aead};

use crate::settings::Config;

/// In hexadecimal: the nonce, the tag and the value under AES-256-GCM. It opens only with the same `binding`.
pub(crate) fn encrypt(config: &Config, binding: &[u8], value: &str) -> io::Result<String> {
    let (nonce, mut tag) = (rand::random::<[u8; 12]>(), [0; 16]);
    let sealed = encrypt_aead(
        Cipher::aes_256_gcm(),
        &secret_key(config)?,
        Some(&nonce),
        binding,
        value.as_bytes(),
        &mut tag,
    )?;
    Ok(hex::encode([&nonce[..], &tag, &sealed].concat()))
}

pub(crate) fn decrypt(config: &Config, binding: &[u8], sealed: &str) -> Option<String> {
    let bytes = hex::decode(sealed).ok()?;
    let (nonce, rest) = bytes.split_at_checked(12)?;
    let (tag, sealed) = rest.split_at_checked(16)?;
    String::from_utf8(
        decrypt_aead(
            Cipher::aes_256_gcm(),
            &key(config)?,
            Some(nonce),
            binding,
            sealed,
            tag,
        )
        .ok()?,
    )
    .ok()
}

/// The key of this installation, which is made when it is first needed.
pub fn secret_key(config: &Config) -> io::Result<[u8; 32]> {
    if config.secret_key.is_none() {
        make_key(config)?;
    }
    key(config).ok_or_else(|| io::Error::other("the key is not 64 hexadecimal digits"))
}

fn key(config: &Config) -> Option<[u8; 32]> {
    let text = config
        .secret_key
        .clone()
        .or_else(|| std::fs::read_to_string(config.home.join(KEY_FILE)).ok())?;
    hex::decode(text.trim()).ok()?.try_into().ok()
}

fn make_key(config: &Config) -> io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options
        .write(true)
        .create_new(true)
        .open(config.home.join(KEY_FILE))
    {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        file => file?.write_all(hex::encode(rand::random::<[u8; 32]>()).as_bytes()),
    }
}

const KEY_FILE: &str = "secret.key";
