//! A worker's life: it confines itself, then answers one request at a time.

use std::{
    fs::File,
    io::{self, BufReader},
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
    panic::{self, AssertUnwindSafe},
    time::{Duration, Instant},
};

use nix::poll::{PollFd, PollFlags, poll};
use shop_sql_ipc::frame;
use shop_sql_messages::{
    call::{Reply, Request},
    failure::Code,
};
use shop_sql_process::{key, last_words, last_words::Listener, memory};
use shop_sql_sandbox::{
    descriptors,
    profile::{Confined, Profile},
};
use shop_sql_sqlite::{connection, storage::timers};

use super::dispatch::Tools;
use crate::{reply::pipe, settings::Settings};

/// Only a call that took this long can have used much memory.
const LONG_CALL: Duration = Duration::from_millis(50);

/// How often an idle worker checks that what it has open is still wanted.
const IDLE_CHECK_MS: u16 = 500;

pub struct Channels {
    pub requests: OwnedFd,
    pub replies: OwnedFd,
    pub supervisor: OwnedFd,
}

/// Confines this process, then answers requests until the front hangs up. Returns the exit status.
/// A worker gets the key of `pseudonym()` only where it applies the rules itself.
pub fn run(
    settings: &Settings,
    profile: &Profile,
    channels: Channels,
    key: Option<BorrowedFd>,
) -> i32 {
    let Channels { requests, replies, supervisor } = channels;
    let mut own = vec![requests.as_raw_fd(), replies.as_raw_fd(), supervisor.as_raw_fd()];
    own.extend(key.map(|key| key.as_raw_fd()));
    last_words::send_to(Listener::Front(pipe::connect(replies)));
    // There is no stderr: a panic's message travels in the reply.
    panic::set_hook(Box::new(|_| {}));
    let confined = descriptors::close_all_except(&own)
        .and_then(|()| timers::install())
        .and_then(|()| profile.confine(last_words::blocked_syscall));
    let ended = match confined {
        Ok(confined) => serve(confined, settings, requests.into(), supervisor, key),
        Err(cause) => give_up(settings, format!("The worker did not start: {cause}")),
    };
    i32::from(ended.is_err())
}

fn serve(
    _: Confined,
    settings: &Settings,
    requests: File,
    supervisor: OwnedFd,
    key: Option<BorrowedFd>,
) -> io::Result<()> {
    connection::initialize(
        settings.policy.limits.memory_bytes(),
        settings.policy.restricts_data() && !settings.policy.seals(),
    );
    let mut requests = BufReader::new(requests);
    let mut tools = Tools::new(settings, supervisor, key::read(key)?.as_deref());
    loop {
        while tools.databases.holds_a_file() && !has_request(&requests)? {
            tools.databases.let_go_of_the_stale();
        }
        let request: Request = frame::read(&mut requests, frame::MAX_FRAME_BYTES)?;
        let started = Instant::now();
        match panic::catch_unwind(AssertUnwindSafe(|| tools.answer(&request))) {
            Ok(reply) => pipe::send(&reply)?,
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

/// False if none comes for a while.
fn has_request(requests: &BufReader<File>) -> io::Result<bool> {
    let mut polled = [PollFd::new(requests.get_ref().as_fd(), PollFlags::POLLIN)];
    Ok(!requests.buffer().is_empty() || poll(&mut polled, IDLE_CHECK_MS)? > 0)
}

fn give_up(settings: &Settings, message: String) -> io::Result<()> {
    let failure =
        Code::WorkerFailed.because(message).fitted(settings.policy.limits.max_reply_bytes);
    pipe::send(&Reply::Failed(failure))
}
