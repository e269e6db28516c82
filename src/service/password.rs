//! Passwords, kept as Argon2id hashes in the PHC string format.

use openssl::base64::{decode_block, encode_block};

use super::{Error, Result};

pub(super) fn check_length(password: &str) -> Result<()> {
    if (MIN_CHARS..=MAX_CHARS).contains(&password.chars().count()) {
        return Ok(());
    }
    Err(Error::invalid(format!("a password has from {MIN_CHARS} to {MAX_CHARS} characters")))
}

/// It takes tens of milliseconds, and must not run on the executor.
pub(super) fn hash(password: &str) -> Option<String> {
    let salt = rand::random::<[u8; 16]>();
    let digest = derive(password, &salt, COST)?;
    let ([memory, passes, lanes], bare) = (COST, |bytes: &[u8]| encode_block(bytes).replace('=', ""));
    Some(format!("$argon2id$v=19$m={memory},t={passes},p={lanes}${}${}", bare(&salt), bare(&digest)))
}

/// Without a hash it does the same work, so that the time taken does not tell who has one.
pub(super) fn matches(password: &str, hash: Option<&str>) -> bool {
    let Some((cost, salt, digest)) = hash.and_then(parse) else {
        std::hint::black_box(derive(password, &[0; 16], COST));
        return false;
    };
    derive(password, &salt, cost).is_some_and(|derived| openssl::memcmp::eq(&derived, &digest))
}

fn parse(hash: &str) -> Option<([u32; 3], Vec<u8>, [u8; 32])> {
    let mut parts = hash.strip_prefix("$argon2id$v=19$")?.split('$');
    let cost: Vec<u32> = parts.next()?.split(',').filter_map(|part| part.split_once('=')?.1.parse().ok()).collect();
    let mut bytes =
        || parts.next().and_then(|text| decode_block(&format!("{text}{}", "=".repeat((4 - text.len() % 4) % 4))).ok());
    Some((cost.try_into().ok()?, bytes()?, bytes()?.try_into().ok()?))
}

fn derive(password: &str, salt: &[u8], [memory, passes, lanes]: [u32; 3]) -> Option<[u8; 32]> {
    let mut digest = [0; 32];
    openssl::kdf::argon2id(None, password.as_bytes(), salt, None, None, passes, lanes, memory, &mut digest).ok()?;
    Some(digest)
}

/// KiB of memory, passes and lanes.
const COST: [u32; 3] = [19_456, 2, 1];
const MIN_CHARS: usize = 12;
const MAX_CHARS: usize = 256;
