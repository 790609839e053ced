//! The pipe on which a worker sends its replies to the front process.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::OwnedFd,
    sync::OnceLock,
};

use shop_sql_ipc::frame;
use shop_sql_messages::call::CallReply;

/// The writing end of the worker's pipe to the front process. It is unset in any other process.
static REPLY_PIPE: OnceLock<File> = OnceLock::new();

/// Makes `pipe` the one on which this process sends all its replies, and returns it as a file.
pub fn install_reply_pipe(pipe: OwnedFd) -> &'static File {
    REPLY_PIPE.get_or_init(|| pipe.into())
}

/// Sends one reply to the front process. Does nothing if no pipe is installed, as in a unit test.
pub fn send_to_front(reply: &CallReply) -> io::Result<()> {
    match REPLY_PIPE.get() {
        Some(mut pipe) => pipe.write_all(&frame::encode_frame(reply)),
        None => Ok(()),
    }
}
