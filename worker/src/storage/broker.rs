//! Asks the supervisor for the database's descriptors and their status.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::OwnedFd,
    rc::Rc,
};

use serde::Serialize;
use shop_sql_sandbox::descriptors;
use shop_sql_wire::{
    frame,
    supervision::{
        Addressed, MAX_REPLY_BYTES, Part, Refusal, SealerRequest, Stamp, Status, WorkerReply, WorkerRequest,
    },
};

use crate::error::{DatabaseFault, Error, Result};

#[derive(Clone)]
pub struct Broker {
    channel: Rc<File>,
    /// None for a sealer, whose channel leads to one database.
    database: Option<u8>,
}

impl Broker {
    pub fn for_worker(channel: OwnedFd) -> Self {
        Self { channel: Rc::new(channel.into()), database: Some(0) }
    }

    pub fn for_sealer(channel: OwnedFd) -> Self {
        Self { channel: Rc::new(channel.into()), database: None }
    }

    /// A worker's, for another of the databases.
    pub fn about(&self, database: u8) -> Self {
        Self { channel: Rc::clone(&self.channel), database: Some(database) }
    }

    pub fn channel(&self) -> &File {
        &self.channel
    }

    pub fn empty_copy(&self) -> Result<File> {
        match self.ask(&SealerRequest::EmptyCopy)? {
            (WorkerReply::Opened, Some(copy)) => Ok(copy),
            (other, _) => Err(unexpected(other)),
        }
    }

    /// For a request that has no reply.
    pub fn tell(&self, request: &impl Serialize) -> io::Result<()> {
        let message = match self.database {
            Some(database) => frame::encode(&Addressed { request, database }),
            None => frame::encode(request),
        };
        (&*self.channel).write_all(&message)
    }

    pub fn status(&self) -> Result<Status> {
        let reply = if self.database.is_none() {
            self.ask(&SealerRequest::Status)
        } else {
            self.ask(&WorkerRequest::Status)
        };
        match reply? {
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
        let reply = if self.database.is_none() {
            self.ask(&SealerRequest::Open(part))
        } else {
            self.ask(&WorkerRequest::Open(part))
        };
        match reply? {
            (WorkerReply::Opened, Some(file)) => Ok(file),
            // The kernel drops a descriptor for which this process has no room.
            (WorkerReply::Opened, None) => {
                Err(DatabaseFault::Refused(part, Refusal::Os(libc::EMFILE)).into())
            }
            (other, _) => Err(unexpected(other)),
        }
    }

    pub fn ask(&self, request: &impl Serialize) -> io::Result<(WorkerReply, Option<File>)> {
        self.tell(request)?;
        let mut buffer = [0; MAX_REPLY_BYTES];
        let (message, mut descriptors) = descriptors::receive(&*self.channel, &mut buffer)?;
        Ok((frame::decode_message(message)?, descriptors.pop().map(File::from)))
    }
}

pub fn unexpected(reply: WorkerReply) -> Error {
    match reply {
        WorkerReply::Refused(part, refusal) => DatabaseFault::Refused(part, refusal).into(),
        WorkerReply::NoCopy(fault) => fault.into(),
        _ => frame::malformed("the supervisor answered another request").into(),
    }
}

pub fn stamp_of(file: &File) -> io::Result<Stamp> {
    Ok(Stamp::of(&descriptors::status(file)?))
}
