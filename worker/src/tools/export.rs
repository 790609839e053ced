//! Measures or sends the sealed copy, which is the in-memory database of what the policy shows.
//! Only a reviewer's commands ask for this.

use shop_sql_ipc::supervision::SealedCopy;
use shop_sql_messages::{
    call::{Answer, MAX_PART_BYTES, Reply},
    failure::Code,
    json::to_json,
    review::CopyCost,
    streaming::Part,
};
use shop_sql_sqlite::{error::Result, storage::Contents};

use crate::{context::ToolContext, reply::pipe};

/// Answers with the size of the sealed copy of the database, and the time that it took to make.
pub fn measure_sealed_copy(context: &ToolContext) -> Result<Answer> {
    let (details, contents) = require_sealed_copy(context)?;
    let cost =
        CopyCost { bytes: contents.length()?, sealing_ms: details.sealing_time.as_millis() as u64 };
    Ok(Answer::new(to_json(&cost), 0))
}

/// Sends the front every byte of the sealed copy of the database, in parts. The answer then gives
/// the copy's size and the time that it took to make.
pub fn send_sealed_copy(context: &ToolContext) -> Result<Answer> {
    let (_, contents) = require_sealed_copy(context)?;
    let size = contents.length()?;
    for offset in (0..size).step_by(MAX_PART_BYTES) {
        let mut bytes = vec![0; MAX_PART_BYTES.min((size - offset) as usize)];
        contents.read(&mut bytes, offset)?;
        pipe::send_to_front(&Reply::Part(Part { bytes, rows: 0 }))?;
    }
    measure_sealed_copy(context)
}

/// The details and the contents of the sealed copy that the call reads. Fails if the policy makes
/// no such copy.
fn require_sealed_copy(context: &ToolContext) -> Result<(SealedCopy, Contents)> {
    match context.reading.copy() {
        Some(copy) => Ok(copy),
        None => Err(Code::PolicyDenied.because("This policy has no sealed copy.").into()),
    }
}
