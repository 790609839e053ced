//! The sealed copy itself, for the reviewer's commands.

use shop_sql_ipc::supervision::SealedCopy;
use shop_sql_messages::{
    call::{Answer, MAX_PART_BYTES, Reply},
    failure::Code,
    json::to_json,
    review::CopyCost,
    streaming::Part,
};
use shop_sql_sqlite::{error::Result, storage::Contents};

use crate::{job::Job, reply::pipe};

pub fn measure(job: &Job) -> Result<Answer> {
    let (about, file) = sealed(job)?;
    let cost =
        CopyCost { bytes: file.length()?, sealing_ms: about.sealing_time.as_millis() as u64 };
    Ok(Answer::new(to_json(&cost), 0))
}

/// Sends every byte of it, and then its measures.
pub fn copy(job: &Job) -> Result<Answer> {
    let (_, file) = sealed(job)?;
    let size = file.length()?;
    for offset in (0..size).step_by(MAX_PART_BYTES) {
        let mut part = vec![0; MAX_PART_BYTES.min((size - offset) as usize)];
        file.read(&mut part, offset)?;
        pipe::send(&Reply::Part(Part { bytes: part, rows: 0 }))?;
    }
    measure(job)
}

fn sealed(job: &Job) -> Result<(SealedCopy, Contents)> {
    job.reading
        .copy()
        .ok_or_else(|| Code::PolicyDenied.because("This policy has no sealed copy.").into())
}
