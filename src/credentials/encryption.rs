//! Encrypts secrets at rest with the key of this installation.

use std::fs::OpenOptions;
use std::io::{self, Write};

use openssl::symm::{Cipher, decrypt_aead, encrypt_aead};

use crate::settings::Config;

/// Encrypts `value` with AES-256-GCM, and returns the nonce, tag and ciphertext in hexadecimal.
///
/// `binding` is the associated data: decryption succeeds only with the same bytes.
pub(crate) fn encrypt(config: &Config, binding: &[u8], value: &str) -> io::Result<String> {
    let (nonce, mut tag) = (rand::random::<[u8; 12]>(), [0; 16]);
    let ciphertext = encrypt_aead(
        Cipher::aes_256_gcm(),
        &secret_key(config)?,
        Some(&nonce),
        binding,
        value.as_bytes(),
        &mut tag,
    )?;
    Ok(hex::encode([&nonce[..], &tag, &ciphertext].concat()))
}

/// Reverses [`encrypt`]. Returns `None` if the key or `binding` differs, or the text was altered.
pub(crate) fn decrypt(config: &Config, binding: &[u8], ciphertext: &str) -> Option<String> {
    let bytes = hex::decode(ciphertext).ok()?;
    let (nonce, rest) = bytes.split_at_checked(12)?;
    let (tag, ciphertext) = rest.split_at_checked(16)?;
    String::from_utf8(
        decrypt_aead(
            Cipher::aes_256_gcm(),
            &key(config)?,
            Some(nonce),
            binding,
            ciphertext,
            tag,
        )
        .ok()?,
    )
    .ok()
}

/// Returns the key of this installation, and creates it on first use.
pub fn secret_key(config: &Config) -> io::Result<[u8; 32]> {
    if config.secret_key.is_none() {
        create_key_file(config)?;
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

fn create_key_file(config: &Config) -> io::Result<()> {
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
