//! The front's channel to the supervisor. Each request blocks until the supervisor answers it,
//! which takes no longer than a fork.
//!
//! The supervisor starts the first worker unasked, and sends that worker's pipes as if the front
//! had requested them. That one reply can therefore arrive while the front waits for another.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::OwnedFd,
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use shop_sql_ipc::{
    frame,
    supervision::{ExportName, FrontReply, FrontRequest, MAX_SUPERVISOR_REPLY_BYTES},
};
use shop_sql_sandbox::descriptors;

/// A reply from the supervisor, and the descriptors that were attached to it.
struct ReplyWithDescriptors {
    reply: FrontReply,
    descriptors: Vec<OwnedFd>,
}

/// The front's end of its channel to the supervisor, through which it starts and stops workers.
pub struct SupervisorLink {
    /// The socket that leads to the supervisor.
    channel: File,
    /// Whether the front has claimed the first worker, which the supervisor starts unasked.
    has_claimed_first_worker: AtomicBool,
    /// The supervisor's reply about the first worker, if that reply arrived while the front was
    /// waiting for a different one.
    first_worker_reply: Mutex<Option<ReplyWithDescriptors>>,
}

impl SupervisorLink {
    /// Wraps the socket that leads to the supervisor.
    pub fn new(channel: OwnedFd) -> Self {
        Self {
            channel: File::from(channel),
            has_claimed_first_worker: AtomicBool::new(false),
            first_worker_reply: Mutex::default(),
        }
    }

    /// Has the supervisor start a worker in `slot`. Returns the front's ends of the worker's two
    /// pipes: first the pipe for requests, then the pipe for replies.
    pub fn start_worker(&self, slot: u8) -> io::Result<[OwnedFd; 2]> {
        let had_claimed_first_worker = self.has_claimed_first_worker.swap(true, Relaxed);
        if had_claimed_first_worker {
            self.send_request(FrontRequest::StartWorker { slot })?;
        }
        let stored_reply = self.lock_first_worker_reply().take();
        let received = match stored_reply {
            Some(received) => received,
            None => self.receive_reply()?,
        };
        if let FrontReply::NotStarted { errno } = received.reply {
            return Err(io::Error::from_raw_os_error(errno));
        }
        received
            .descriptors
            .try_into()
            .map_err(|_| frame::protocol_error("its pipes did not arrive"))
    }

    /// Has the supervisor kill the worker in `slot`.
    pub fn stop_worker(&self, slot: u8) {
        // A failure to send means that the supervisor is gone, and its workers have died with it.
        let _ = self.send_request(FrontRequest::StopWorker { slot });
    }

    /// Asks the supervisor whether the audit log's last line lacks its line break. The front itself
    /// can only append to the log.
    pub fn log_ends_midline(&self) -> io::Result<bool> {
        self.send_request(FrontRequest::LogEndsMidline)?;
        loop {
            let received = self.receive_reply()?;
            if let FrontReply::LogEndsMidline(ends_midline) = received.reply {
                return Ok(ends_midline);
            }
            *self.lock_first_worker_reply() = Some(received);
        }
    }

    /// Has the supervisor create the file of an export. Returns its name, and the open file.
    pub fn create_export(&self) -> io::Result<(ExportName, File)> {
        let mut received = self.request_about_export(FrontRequest::CreateExport)?;
        match (received.reply, received.descriptors.pop()) {
            (FrontReply::ExportCreated(name), Some(file)) => Ok((name, file.into())),
            _ => Err(frame::protocol_error("its descriptor did not arrive")),
        }
    }

    /// Tells the supervisor that an export has succeeded. Once this returns, the file will stay as
    /// it is, however the server ends.
    pub fn keep_export(&self, name: ExportName) -> io::Result<()> {
        self.request_about_export(FrontRequest::KeepExport(name))?;
        Ok(())
    }

    /// Has the supervisor empty the file of an export, and waits until it is empty.
    pub fn discard_export(&self, name: ExportName) -> io::Result<()> {
        self.request_about_export(FrontRequest::DiscardExport(name))?;
        Ok(())
    }

    /// Sends a request about an export's file, and returns the reply unless that is a failure. A
    /// worker has sent rows by then, so the reply about the first worker cannot come in between.
    fn request_about_export(&self, request: FrontRequest) -> io::Result<ReplyWithDescriptors> {
        self.send_request(request)?;
        let received = self.receive_reply()?;
        if let FrontReply::ExportFailed { errno } = received.reply {
            return Err(io::Error::from_raw_os_error(errno));
        }
        Ok(received)
    }

    fn send_request(&self, request: FrontRequest) -> io::Result<()> {
        (&self.channel).write_all(&frame::encode_frame(&request))
    }

    fn receive_reply(&self) -> io::Result<ReplyWithDescriptors> {
        let mut buffer = [0; MAX_SUPERVISOR_REPLY_BYTES];
        let (message, descriptors) =
            descriptors::receive_with_descriptors(&self.channel, &mut buffer)?;
        Ok(ReplyWithDescriptors { reply: frame::decode_whole_frame(message)?, descriptors })
    }

    fn lock_first_worker_reply(&self) -> MutexGuard<'_, Option<ReplyWithDescriptors>> {
        self.first_worker_reply.lock().expect("nothing panics while it is held")
    }
}
