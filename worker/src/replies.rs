//! The pipe to the front. It is global so that a dying worker can still say why.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::OwnedFd,
    sync::OnceLock,
};

use shop_sql_wire::{call::Reply, frame};

/// Set in a worker only.
static PIPE: OnceLock<File> = OnceLock::new();

pub fn connect(pipe: OwnedFd) {
    PIPE.get_or_init(|| pipe.into());
}

pub fn is_connected() -> bool {
    PIPE.get().is_some()
}

pub fn send(reply: &Reply) -> io::Result<()> {
    PIPE.get().map_or(Ok(()), |mut pipe| pipe.write_all(&frame::encode(reply)))
}

/// Safe in a signal handler and without a heap.
pub fn last_words(reply: &Reply) {
    if let Some(mut pipe) = PIPE.get() {
        // If this fails, the front sees the pipe close and reports a death without its cause.
        let _ = pipe.write_all(frame::encode_small(reply, &mut [0; 32]));
    }
}
