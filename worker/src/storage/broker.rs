//! Asks the supervisor for the database's descriptors and their status.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::OwnedFd,
};

use serde::de::DeserializeOwned;
use shop_sql_sandbox::descriptors;
use shop_sql_wire::{
    frame,
    supervision::{MAX_REPLY_BYTES, Part, Refusal, Stamp, Status, WorkerRequest},
};

use crate::error::{Result, Trouble};

pub struct Broker(File);

impl Broker {
    pub fn new(channel: OwnedFd) -> Self {
        Self(channel.into())
    }

    pub fn status(&self) -> Result<Status> {
        let (status, _) = self.ask::<std::result::Result<Status, (Part, Refusal)>>(WorkerRequest::Status)?;
        Ok(status.map_err(|(part, refusal)| Trouble::Refused(part, refusal))?)
    }

    pub fn open_database(&self) -> Result<File> {
        Ok(self.open(Part::Database)?.map_err(|refusal| Trouble::Refused(Part::Database, refusal))?)
    }

    /// Opens the very file that a status described.
    pub fn open_side_file(&self, part: Part, expected: Stamp) -> Result<File> {
        match self.open(part)? {
            Ok(file) if stamp_of(&file)?.id == expected.id => Ok(file),
            Ok(_) | Err(Refusal::Os(libc::ENOENT)) => Err(Trouble::Changed.into()),
            Err(refusal) => Err(Trouble::Refused(part, refusal).into()),
        }
    }

    fn open(&self, part: Part) -> io::Result<std::result::Result<File, Refusal>> {
        let (opened, mut descriptors) =
            self.ask::<std::result::Result<(), Refusal>>(WorkerRequest::Open(part))?;
        Ok(opened.and_then(|()| descriptors.pop().map(File::from).ok_or(Refusal::Os(libc::EMFILE))))
    }

    fn ask<T: DeserializeOwned>(&self, request: WorkerRequest) -> io::Result<(T, Vec<OwnedFd>)> {
        (&self.0).write_all(&frame::encode(&request))?;
        let mut buffer = [0; MAX_REPLY_BYTES];
        let (message, descriptors) = descriptors::receive(&self.0, &mut buffer)?;
        Ok((frame::read(message, MAX_REPLY_BYTES)?, descriptors))
    }
}

pub fn stamp_of(file: &File) -> io::Result<Stamp> {
    Ok(Stamp::of(&descriptors::status(file)?))
}
