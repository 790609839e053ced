//! The front's channel to the supervisor. Each request blocks until it is answered, which takes a fork at most.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::OwnedFd,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use shop_sql_ipc::{
    frame,
    supervision::{FrontReply, FrontRequest, MAX_REPLY_BYTES},
};
use shop_sql_sandbox::descriptors;

type Received = (FrontReply, Vec<OwnedFd>);

pub struct SupervisorLink {
    channel: File,
    /// The supervisor starts the first worker unasked.
    has_taken_first: AtomicBool,
    /// That worker, if it came while another reply was awaited.
    early: Mutex<Option<Received>>,
}

impl SupervisorLink {
    pub fn new(channel: OwnedFd) -> Self {
        Self { channel: channel.into(), has_taken_first: false.into(), early: Mutex::default() }
    }

    /// Returns its pipes: for requests, then for replies.
    pub fn start_worker(&self, slot: u8) -> io::Result<[OwnedFd; 2]> {
        if self.has_taken_first.swap(true, Relaxed) {
            self.tell(FrontRequest::StartWorker { slot })?;
        }
        let early = self.early.lock().expect("nothing panics while it is held").take();
        match early.map_or_else(|| self.receive(), Ok)? {
            (FrontReply::NotStarted { errno }, _) => Err(io::Error::from_raw_os_error(errno)),
            (_, pipes) => {
                pipes.try_into().map_err(|_| frame::malformed("its pipes did not arrive"))
            }
        }
    }

    pub fn stop_worker(&self, slot: u8) {
        // If the supervisor is gone, its workers have died with it.
        let _ = self.tell(FrontRequest::StopWorker { slot });
    }

    pub fn log_ends_midline(&self) -> io::Result<bool> {
        self.tell(FrontRequest::LogEndsMidline)?;
        loop {
            match self.receive()? {
                (FrontReply::LogEndsMidline(does), _) => return Ok(does),
                first => *self.early.lock().expect("nothing panics while it is held") = Some(first),
            }
        }
    }

    fn tell(&self, request: FrontRequest) -> io::Result<()> {
        (&self.channel).write_all(&frame::encode(&request))
    }

    fn receive(&self) -> io::Result<Received> {
        let mut buffer = [0; MAX_REPLY_BYTES];
        let (message, descriptors) = descriptors::receive(&self.channel, &mut buffer)?;
        Ok((frame::decode_message(message)?, descriptors))
    }
}
