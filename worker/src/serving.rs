//! A worker's life: it confines itself, then answers one request at a time.

use std::{
    fs::File,
    io::{self, BufReader},
    os::fd::{AsRawFd, OwnedFd},
    panic::{self, AssertUnwindSafe},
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
};

use crate::{connection, memory, replies, session::Reader, settings::Settings, tools::Tools};

/// Only a call that took this long can have used much memory.
const LONG_CALL: Duration = Duration::from_millis(50);

pub struct Channels {
    pub requests: OwnedFd,
    pub replies: OwnedFd,
    pub supervisor: OwnedFd,
}

/// Confines this process, then answers requests until the front hangs up. Returns the exit status.
pub fn run(settings: &Settings, profile: &Profile, channels: Channels) -> i32 {
    let Channels { requests, replies, supervisor } = channels;
    let own = [requests.as_raw_fd(), replies.as_raw_fd(), supervisor.as_raw_fd()];
    replies::connect(replies);
    // There is no stderr: a panic's message travels in the reply.
    panic::set_hook(Box::new(|_| {}));
    let confined = descriptors::close_all_except(&own)
        .and_then(|()| profile.confine(|number| replies::last_words(&Reply::BlockedSyscall(number))));
    let ended = match confined {
        Ok(confined) => serve(confined, settings, requests.into(), supervisor),
        Err(cause) => give_up(settings, format!("The worker did not start: {cause}")),
    };
    i32::from(ended.is_err())
}

fn serve(_: Confined, settings: &Settings, requests: File, supervisor: OwnedFd) -> io::Result<()> {
    connection::initialize(&settings.policy);
    let mut requests = BufReader::new(requests);
    let mut tools = Tools::new(settings, Reader::new(settings, supervisor));
    loop {
        let request: Request = frame::read(&mut requests, frame::MAX_FRAME_BYTES)?;
        let started = Instant::now();
        match panic::catch_unwind(AssertUnwindSafe(|| tools.answer(&request))) {
            Ok(reply) => replies::send(&reply)?,
            Err(panic) => {
                let cause = panic.downcast_ref::<String>().map_or("no message", String::as_str);
                return give_up(settings, format!("The worker panicked: {cause}"));
            }
        }
        if started.elapsed() > LONG_CALL {
            memory::release_unused();
        }
    }
}

fn give_up(settings: &Settings, message: String) -> io::Result<()> {
    let failure = Code::WorkerFailed.because(message).fitted(settings.policy.limits.max_reply_bytes);
    replies::send(&Reply::Failed(failure))
}
