//! Measures or sends the sealed copy, which is the in-memory database of what the policy shows.
//! Only a reviewer's commands ask for this.

use shop_sql_ipc::supervision::SealedCopyInfo;
use shop_sql_messages::{
    call::{CallAnswer, CallReply, MAX_OUTPUT_CHUNK_BYTES},
    failure::FailureCode,
    json::to_json,
    review::SealedCopyCost,
    streaming::OutputChunk,
};
use shop_sql_sqlite::{error::Result, storage::ReadOnlyFile};

use crate::{context::ToolContext, reply::pipe};

/// Answers with the size of the sealed copy of the database, and the time that it took to make.
pub fn measure_sealed_copy(context: &ToolContext) -> Result<CallAnswer> {
    let (details, contents) = require_sealed_copy(context)?;
    let cost = SealedCopyCost {
        bytes: contents.length()?,
        sealing_ms: details.sealing_time.as_millis() as u64,
    };
    Ok(CallAnswer::new(to_json(&cost), 0))
}

/// Sends the front every byte of the sealed copy of the database, in parts. The answer then gives
/// the copy's size and the time that it took to make.
pub fn send_sealed_copy(context: &ToolContext) -> Result<CallAnswer> {
    let (_, contents) = require_sealed_copy(context)?;
    let size = contents.length()?;
    for offset in (0..size).step_by(MAX_OUTPUT_CHUNK_BYTES) {
        let mut bytes = vec![0; MAX_OUTPUT_CHUNK_BYTES.min((size - offset) as usize)];
        contents.read(&mut bytes, offset)?;
        pipe::send_to_front(&CallReply::OutputChunk(OutputChunk { bytes, completed_rows: 0 }))?;
    }
    measure_sealed_copy(context)
}

/// The details and the contents of the sealed copy that the call reads. Fails if the policy makes
/// no such copy.
fn require_sealed_copy(context: &ToolContext) -> Result<(SealedCopyInfo, ReadOnlyFile)> {
    match context.current_read.sealed_copy() {
        Some(copy) => Ok(copy),
        None => {
            Err(FailureCode::PolicyDenied.with_message("This policy has no sealed copy.").into())
        }
    }
}
