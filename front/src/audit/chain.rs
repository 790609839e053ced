//! A record's last key, `chain`: the hash of all the line's bytes before it. Those hold `previous`, the
//! `chain` of the session's record before, so one hash vouches for the session so far.

use std::{fs::File, io::Read};

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use shop_sql_config::MIN_KEY_BYTES;

const BEFORE: &str = r#","chain":""#;
const AFTER: &str = r#""}"#;
const HEX_DIGITS: usize = 64;
const MAX_KEY_BYTES: u64 = 1 << 20;

pub enum Chain {
    Plain,
    Keyed(Box<Hmac<Sha256>>),
}

impl Chain {
    pub fn new(key: Option<&File>) -> Result<Self, String> {
        let Some(key) = key else { return Ok(Self::Plain) };
        let mut bytes = Vec::new();
        let read = key.take(MAX_KEY_BYTES).read_to_end(&mut bytes);
        if read.map_err(|cause| format!("cannot read the audit key: {cause}"))? < MIN_KEY_BYTES {
            return Err("the audit key has been cut short since it was opened".into());
        }
        Ok(Self::Keyed(Box::new(
            Hmac::new_from_slice(&bytes).expect("HMAC takes a key of any length"),
        )))
    }

    pub fn is_keyed(&self) -> bool {
        matches!(self, Self::Keyed(_))
    }

    /// Adds `chain` to a JSON object, and returns its value.
    pub fn add_to(&self, record: &mut String) -> String {
        record.pop();
        let chain = self.hash(record.as_bytes());
        record.extend([BEFORE, &chain, AFTER]);
        chain
    }

    /// Whether the line ends with the `chain` of the rest.
    pub fn holds(&self, line: &[u8]) -> bool {
        let (hashed, end) =
            line.split_at(line.len().saturating_sub(BEFORE.len() + HEX_DIGITS + AFTER.len()));
        end == [BEFORE, &self.hash(hashed), AFTER].concat().as_bytes()
    }

    fn hash(&self, bytes: &[u8]) -> String {
        match self {
            Self::Plain => hex(&Sha256::digest(bytes)),
            Self::Keyed(keyed) => {
                hex(&Hmac::clone(keyed).chain_update(bytes).finalize().into_bytes())
            }
        }
    }
}

pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}
