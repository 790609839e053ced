//! Computes and checks `chain`, the last key of an audit record: the hash of all the line's bytes
//! before that key.
//!
//! Those bytes include `previous`, the `chain` of the session's record before. So one hash vouches
//! for the whole session up to its record.

use std::{fs::File, io::Read};

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use shop_sql_config::MIN_KEY_BYTES;
use shop_sql_console::text::to_hex;

/// The text that stands between an audit record's hashed bytes and its hash.
const TEXT_BEFORE_CHAIN_HASH: &str = r#","chain":""#;
/// The text that follows an audit record's hash, and ends the record.
const TEXT_AFTER_CHAIN_HASH: &str = r#""}"#;
/// The length of an audit record's hash, a SHA-256 value, in hex digits.
pub const CHAIN_HASH_HEX_DIGITS: usize = 64;
/// The most bytes that are read from the file that holds the audit log's key.
const MAX_AUDIT_KEY_BYTES: u64 = 1 << 20;

/// The hash function that links each record of the audit log to the record before it.
pub enum AuditChainHasher {
    /// Hashes with SHA-256, which anyone can compute.
    Unkeyed,
    /// Hashes with HMAC-SHA-256, which only a holder of the audit key can compute.
    Keyed(Box<Hmac<Sha256>>),
}

impl AuditChainHasher {
    /// Makes a hasher for audit records that uses the key in `key_file`, or no key if there is no
    /// such file.
    pub fn new(key_file: Option<&File>) -> Result<Self, String> {
        let Some(key_file) = key_file else { return Ok(Self::Unkeyed) };
        let mut key = Vec::new();
        key_file
            .take(MAX_AUDIT_KEY_BYTES)
            .read_to_end(&mut key)
            .map_err(|cause| format!("cannot read the audit key: {cause}"))?;
        if key.len() < MIN_KEY_BYTES {
            return Err("the audit key has been cut short since it was opened".into());
        }
        let hmac = Hmac::new_from_slice(&key).expect("HMAC takes a key of any length");
        Ok(Self::Keyed(Box::new(hmac)))
    }

    /// Whether audit records are hashed under a secret key.
    pub(super) fn is_keyed(&self) -> bool {
        matches!(self, Self::Keyed(_))
    }

    /// Hashes `record`, which is a JSON object, and adds the hash to it as the last key, `chain`.
    /// Returns the hash.
    pub(super) fn append_chain_hash(&self, record: &mut String) -> String {
        let _closing_brace = record.pop();
        let chain_hash = self.hash_as_hex(record.as_bytes());
        record.extend([TEXT_BEFORE_CHAIN_HASH, &chain_hash, TEXT_AFTER_CHAIN_HASH]);
        chain_hash
    }

    /// Whether an audit record ends with a `chain` key that holds the hash of the bytes before that
    /// key.
    pub(super) fn has_valid_chain_hash(&self, record: &[u8]) -> bool {
        let ending_bytes =
            TEXT_BEFORE_CHAIN_HASH.len() + CHAIN_HASH_HEX_DIGITS + TEXT_AFTER_CHAIN_HASH.len();
        let (hashed, ending) = record.split_at(record.len().saturating_sub(ending_bytes));
        let expected_ending =
            [TEXT_BEFORE_CHAIN_HASH, &self.hash_as_hex(hashed), TEXT_AFTER_CHAIN_HASH].concat();
        ending == expected_ending.as_bytes()
    }

    fn hash_as_hex(&self, bytes: &[u8]) -> String {
        match self {
            Self::Unkeyed => to_hex(&Sha256::digest(bytes)),
            Self::Keyed(hmac) => {
                to_hex(&Hmac::clone(hmac).chain_update(bytes).finalize().into_bytes())
            }
        }
    }
}
