//! The pipe to the front.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::OwnedFd,
    sync::OnceLock,
};

use shop_sql_ipc::frame;
use shop_sql_messages::call::Reply;

/// Set in a worker only.
static PIPE: OnceLock<File> = OnceLock::new();

pub fn connect(pipe: OwnedFd) -> &'static File {
    PIPE.get_or_init(|| pipe.into())
}

pub fn send(reply: &Reply) -> io::Result<()> {
    PIPE.get().map_or(Ok(()), |mut pipe| pipe.write_all(&frame::encode(reply)))
}
