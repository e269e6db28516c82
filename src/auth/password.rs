//! Hashes passwords with Argon2id, in the PHC string format. Both functions take tens of
//! milliseconds, so they must not run on the async executor.

use argon2::{Argon2, PasswordHasher, PasswordVerifier, password_hash};

/// Uses the library's default cost, which is OWASP's: 19 MiB of memory, two passes and one lane.
pub(super) fn hash(password: &str) -> Result<String, password_hash::Error> {
    let salt = rand::random::<[u8; 16]>();
    let hash = Argon2::default().hash_password_with_salt(password.as_bytes(), &salt)?;
    Ok(hash.to_string())
}

/// Without a stored hash this does the same work, so the time taken does not reveal who has one.
pub(super) fn matches(password: &str, stored: Option<&str>) -> bool {
    let Some(stored) = stored else {
        std::hint::black_box(hash(password).is_ok());
        return false;
    };
    Argon2::default()
        .verify_password(password.as_bytes(), stored)
        .is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_stored_by_an_earlier_release_still_verifies() {
        let stored = "$argon2id$v=19$m=19456,t=2,p=1$DAZPOWvazK1pIXlvomaSjw$\
                      6kHxm7MqFKrCm7gs7mNCdyqIATfMjXd5KjKlkZVnVqo";
        assert!(matches("correct horse battery", Some(stored)));
        assert!(!matches("correct horse batterY", Some(stored)));
    }

    #[test]
    fn a_missing_or_damaged_hash_matches_nothing() {
        assert!(!matches("", None));
        assert!(!matches("", Some("$argon2id$v=19$")));
    }
}
