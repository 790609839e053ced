//! The messages for output that is too large for one reply. A worker sends such output in chunks,
//! and then a final answer.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Visitor};

/// The warning for streamed rows in which a text's invalid bytes have been replaced.
pub const INVALID_UTF8_WARNING: &str = "Some text is not UTF-8, and has U+FFFD in place of its \
    invalid bytes. --format csv --raw keeps them.";

/// The text format in which a worker streams all the rows of a query.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RowFormat {
    /// One JSON object for the whole result, with the same keys as a page of rows.
    Json,
    /// A line with a JSON array of the columns' names, then a line with an array for each row.
    JsonLines,
    /// Comma-separated values, with the columns' names in the first record.
    Csv {
        /// Whether text that a spreadsheet would run as a formula is left as it is stored, without
        /// a protective leading `'`.
        keeps_formulas: bool,
    },
}

/// The JSON answer that a worker sends after the last chunk of a query's streamed rows.
#[derive(Serialize, Deserialize)]
pub struct StreamEndReply {
    /// The warnings about the query or its values, a sentence each.
    pub warnings: Vec<String>,
}

/// The reply of the tool `export_query`, without the keys that any reply may have.
#[derive(Serialize, JsonSchema)]
pub struct ExportReply {
    /// The absolute path of the CSV file.
    pub file: String,
    /// The number of rows in the file, not counting the columns' names.
    pub rows: u64,
    /// The length of the file.
    pub bytes: u64,
}

/// One chunk of the output that a worker streams to the front.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct OutputChunk {
    /// The next bytes of the output. A chunk may begin or end in the middle of a row.
    #[serde(serialize_with = "serialize_as_byte_string")]
    #[serde(deserialize_with = "deserialize_byte_string")]
    pub bytes: Vec<u8>,
    /// How many rows end within this chunk of output.
    pub completed_rows: u64,
}

/// Serializes `bytes` in one step. For a plain `Vec<u8>`, serde would visit each byte.
fn serialize_as_byte_string<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

/// Deserializes a string of bytes in one step. For a plain `Vec<u8>`, serde would visit each byte.
fn deserialize_byte_string<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<u8>, D::Error> {
    struct ByteStringVisitor;
    impl Visitor<'_> for ByteStringVisitor {
        type Value = Vec<u8>;

        fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
            out.write_str("bytes")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
            Ok(bytes.into())
        }
    }
    deserializer.deserialize_bytes(ByteStringVisitor)
}
