//! A whole result, which a worker writes out in parts.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Visitor};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RowFormat {
    /// One object, with the keys of a page.
    Json,
    /// An array of the columns' names, then one for each row.
    JsonLines,
    Csv {
        raw: bool,
    },
}

/// The answer that follows the last part.
#[derive(Serialize, Deserialize)]
pub struct Streamed {
    pub warnings: Vec<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    #[serde(serialize_with = "write_at_once", deserialize_with = "read_at_once")]
    pub bytes: Vec<u8>,
    /// How many rows end in it.
    pub rows: u64,
}

/// Serde would otherwise visit each byte.
fn write_at_once<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

fn read_at_once<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    struct Bytes;
    impl Visitor<'_> for Bytes {
        type Value = Vec<u8>;

        fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
            out.write_str("bytes")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
            Ok(bytes.into())
        }
    }
    deserializer.deserialize_bytes(Bytes)
}
