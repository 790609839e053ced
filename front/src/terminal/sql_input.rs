//! A command's SQL: its argument, or stdin for `-`.

use crate::stream::Stream;

pub async fn read(argument: &str, stdin: &Stream, max_bytes: usize) -> Result<String, String> {
    if argument != "-" {
        return Ok(argument.into());
    }
    let (mut bytes, mut buffer) = (Vec::new(), vec![0; 8192]);
    while let length @ 1.. =
        stdin.read(&mut buffer).await.map_err(|cause| format!("cannot read stdin: {cause}"))?
    {
        bytes.extend_from_slice(&buffer[..length]);
        if bytes.len() > max_bytes {
            return Err(format!(
                "the SQL on stdin is longer than the {max_bytes} bytes of limits.max_sql_bytes."
            ));
        }
    }
    String::from_utf8(bytes).map_err(|cause| match cause.as_bytes() {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            "the SQL on stdin is UTF-16. Save it as UTF-8.".into()
        }
        _ => format!(
            "the SQL on stdin is not UTF-8, from byte {}.",
            cause.utf8_error().valid_up_to() + 1
        ),
    })
}
