//! Asks the supervisor for the database's descriptors and their status.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::OwnedFd,
};

use shop_sql_sandbox::descriptors;
use shop_sql_wire::{
    frame,
    supervision::{MAX_REPLY_BYTES, Part, Refusal, Stamp, Status, WorkerReply, WorkerRequest},
};

use crate::error::{DatabaseFault, Error, Result};

pub struct Broker(File);

impl Broker {
    pub fn new(channel: OwnedFd) -> Self {
        Self(channel.into())
    }

    pub fn status(&self) -> Result<Status> {
        match self.ask(WorkerRequest::Status)? {
            (WorkerReply::Status(status), _) => Ok(status),
            (other, _) => Err(unexpected(other)),
        }
    }

    pub fn open_database(&self) -> Result<File> {
        self.open(Part::Database)
    }

    /// Opens the very file that a status described.
    pub fn open_side_file(&self, part: Part, expected: Stamp) -> Result<File> {
        match self.open(part) {
            Ok(file) if stamp_of(&file)?.id == expected.id => Ok(file),
            Ok(_) | Err(Error::Unavailable(DatabaseFault::Refused(_, Refusal::Os(libc::ENOENT)))) => {
                Err(DatabaseFault::Changed.into())
            }
            Err(error) => Err(error),
        }
    }

    fn open(&self, part: Part) -> Result<File> {
        match self.ask(WorkerRequest::Open(part))? {
            (WorkerReply::Opened, Some(file)) => Ok(file),
            // The kernel drops a descriptor for which this process has no room.
            (WorkerReply::Opened, None) => {
                Err(DatabaseFault::Refused(part, Refusal::Os(libc::EMFILE)).into())
            }
            (other, _) => Err(unexpected(other)),
        }
    }

    fn ask(&self, request: WorkerRequest) -> io::Result<(WorkerReply, Option<File>)> {
        (&self.0).write_all(&frame::encode(&request))?;
        let mut buffer = [0; MAX_REPLY_BYTES];
        let (message, mut descriptors) = descriptors::receive(&self.0, &mut buffer)?;
        Ok((frame::read(message, MAX_REPLY_BYTES)?, descriptors.pop().map(File::from)))
    }
}

fn unexpected(reply: WorkerReply) -> Error {
    match reply {
        WorkerReply::Refused(part, refusal) => DatabaseFault::Refused(part, refusal).into(),
        _ => frame::malformed("the supervisor answered another request").into(),
    }
}

pub fn stamp_of(file: &File) -> io::Result<Stamp> {
    Ok(Stamp::of(&descriptors::status(file)?))
}
