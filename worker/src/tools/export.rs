//! The sealed copy itself, for the reviewer's commands.

use std::{fs::File, os::unix::fs::FileExt};

use shop_sql_engine::{error::Result, storage::stamp_of};
use shop_sql_wire::{
    call::{Answer, MAX_PART_BYTES, Reply},
    failure::Code,
    json::to_json,
    review::CopyCost,
    streaming::Part,
    supervision::SealedCopy,
};

use crate::{job::Job, reply::pipe};

pub fn measure(job: &Job) -> Result<Answer> {
    let (about, file) = sealed(job)?;
    let cost = CopyCost { bytes: stamp_of(file)?.size, sealing_ms: about.sealing_time.as_millis() as u64 };
    Ok(Answer { json: to_json(&cost), rows: 0 })
}

/// Sends every byte of it, and then its measures.
pub fn copy(job: &Job) -> Result<Answer> {
    let (_, file) = sealed(job)?;
    let size = stamp_of(file)?.size;
    for offset in (0..size).step_by(MAX_PART_BYTES) {
        let mut part = vec![0; MAX_PART_BYTES.min((size - offset) as usize)];
        file.read_exact_at(&mut part, offset)?;
        pipe::send(&Reply::Part(Part { bytes: part, rows: 0 }))?;
    }
    measure(job)
}

fn sealed<'a>(job: &'a Job) -> Result<(SealedCopy, &'a File)> {
    job.reading.copy().ok_or_else(|| Code::PolicyDenied.because("This policy has no sealed copy.").into())
}
