//! Gets the SQL of the commands `query` and `explain`, from the command line or from stdin.

use std::string::FromUtf8Error;

use crate::stream::AsyncDescriptor;

/// The most bytes of SQL that one `read` takes from stdin.
const STDIN_BUFFER_BYTES: usize = 8192;
/// The byte order marks with which a UTF-16 file starts: little-endian, and big-endian.
const UTF16_BYTE_ORDER_MARKS: [[u8; 2]; 2] = [[0xff, 0xfe], [0xfe, 0xff]];

/// Returns a command's SQL: the command-line `argument` itself, or all of stdin if the argument is
/// `-`. Fails if stdin holds more than `max_bytes`, or is not UTF-8.
pub async fn read_sql_argument(
    argument: &str,
    stdin: &AsyncDescriptor,
    max_bytes: usize,
) -> Result<String, String> {
    if argument != "-" {
        return Ok(argument.into());
    }
    let mut sql_bytes = Vec::new();
    let mut buffer = vec![0; STDIN_BUFFER_BYTES];
    loop {
        let length =
            stdin.read(&mut buffer).await.map_err(|cause| format!("cannot read stdin: {cause}"))?;
        if length == 0 {
            return String::from_utf8(sql_bytes).map_err(|error| describe_utf8_error(&error));
        }
        sql_bytes.extend_from_slice(&buffer[..length]);
        if sql_bytes.len() > max_bytes {
            return Err(format!(
                "the SQL on stdin is longer than the {max_bytes} bytes of limits.max_sql_bytes."
            ));
        }
    }
}

/// Returns the message that tells a person why the SQL on stdin is not valid UTF-8.
fn describe_utf8_error(error: &FromUtf8Error) -> String {
    if UTF16_BYTE_ORDER_MARKS.iter().any(|mark| error.as_bytes().starts_with(mark)) {
        return "the SQL on stdin is UTF-16. Save it as UTF-8.".into();
    }
    let first_invalid_byte = error.utf8_error().valid_up_to() + 1;
    format!("the SQL on stdin is not UTF-8, from byte {first_invalid_byte}.")
}
