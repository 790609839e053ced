//! The worker: the only process with a SQLite connection.
//!
//! It trusts neither the front nor the database's bytes. It can open no file and name no path:
//! it has two pipes to the front, a channel to the supervisor, and the read-only descriptors that
//! come over that channel.

mod allowance;
mod error;
mod exposure;
mod functions;
mod memory;
mod reader;
mod sql;
mod storage;
mod tools;

use std::{
    fs::File,
    io::{self, BufReader, Write},
    os::fd::{AsRawFd, OwnedFd},
    panic::{self, AssertUnwindSafe},
    path::PathBuf,
    sync::OnceLock,
    time::{Duration, Instant},
};

use shop_sql_sandbox::{
    descriptors,
    profile::{Confined, Profile},
};
use shop_sql_wire::{
    call::{Reply, Request},
    failure::Code,
    frame,
    policy::Policy,
};

use crate::{reader::Reader, tools::Tools};

/// Fixed at the start by the supervisor, so nothing that the front sends can change it.
#[derive(Clone, Debug)]
pub struct Settings {
    pub source: Source,
    pub policy: Policy,
    /// Pages use the keys of `shop-mcp`.
    pub compat: bool,
    /// A person ran `policy explain`, so hidden names may be listed.
    pub reviewing: bool,
}

#[derive(Clone, Debug)]
pub enum Source {
    Sample(&'static [u8]),
    /// Only for messages: the supervisor does the opening.
    File(PathBuf),
}

pub struct Channels {
    pub requests: OwnedFd,
    pub replies: OwnedFd,
    pub supervisor: OwnedFd,
}

/// Global so that a dying worker can still say why. Set in a worker only.
static REPLIES: OnceLock<File> = OnceLock::new();

/// Confines this process, then answers requests until the front hangs up. Returns the exit status.
pub fn run(settings: &Settings, profile: &Profile, channels: Channels) -> i32 {
    let Channels { requests, replies, supervisor } = channels;
    let own = [requests.as_raw_fd(), replies.as_raw_fd(), supervisor.as_raw_fd()];
    REPLIES.get_or_init(|| replies.into());
    // There is no stderr: a panic's message travels in the reply.
    panic::set_hook(Box::new(|_| {}));
    let confined = descriptors::close_all_except(&own)
        .and_then(|()| profile.confine(|number| last_words(&Reply::BlockedSyscall(number))));
    let ended = match confined {
        Ok(confined) => serve(confined, settings, requests.into(), supervisor),
        Err(cause) => {
            send(&Reply::Failed(Code::WorkerFailed.because(format!("The worker did not start: {cause}"))))
        }
    };
    i32::from(ended.is_err())
}

fn serve(_: Confined, settings: &Settings, requests: File, supervisor: OwnedFd) -> io::Result<()> {
    sql::initialize(&settings.policy);
    let mut requests = BufReader::new(requests);
    let mut tools = Tools::new(settings, Reader::new(settings, supervisor));
    loop {
        let request: Request = frame::read(&mut requests, frame::MAX_FRAME_BYTES)?;
        let started = Instant::now();
        match panic::catch_unwind(AssertUnwindSafe(|| tools.answer(&request))) {
            Ok(reply) => send(&reply)?,
            Err(panic) => {
                let cause = panic.downcast_ref::<String>().map_or("no message", String::as_str);
                let failure = Code::WorkerFailed.because(format!("The worker panicked: {cause}"));
                return send(&Reply::Failed(failure.fitted(settings.policy.limits.max_reply_bytes)));
            }
        }
        // Only a call that took a while can have used much.
        if started.elapsed() > Duration::from_millis(50) {
            memory::release_unused();
        }
    }
}

fn send(reply: &Reply) -> io::Result<()> {
    REPLIES.get().map_or(Ok(()), |mut pipe| pipe.write_all(&frame::encode(reply)))
}

/// Safe in a signal handler and without a heap.
fn last_words(reply: &Reply) {
    if let Some(mut pipe) = REPLIES.get() {
        // If this fails, the front sees the pipe close and reports a death without its cause.
        let _ = pipe.write_all(frame::encode_small(reply, &mut [0; 32]));
    }
}
