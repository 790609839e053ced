//! Asks the supervisor for the database's descriptors and their status.

use std::{
    cell::Cell,
    fs::File,
    io::{self, Write},
    os::fd::OwnedFd,
    rc::Rc,
};

use shop_sql_ipc::{
    frame,
    supervision::{
        Addressed, Layer, MAX_REPLY_BYTES, Part, Refusal, Stamp, Status, WorkerReply, WorkerRequest,
    },
};
use shop_sql_sandbox::descriptors;

use crate::{
    error::{DatabaseFault, Error, Result},
    system::{self, Operation},
};

#[derive(Clone)]
pub struct Broker {
    channel: Rc<Channel>,
    database: u8,
}

struct Channel {
    socket: File,
    /// A status that has been asked for, whose reply is the next on the socket.
    awaited: Cell<Option<Rc<Assumption>>>,
}

/// A status that work goes on with while the supervisor looks whether it is still true.
pub struct Assumption {
    status: Status,
    is_confirmed: Cell<bool>,
}

impl Broker {
    /// A sealer's channel leads to its one database, whatever the number.
    pub fn new(socket: OwnedFd) -> Self {
        Self {
            channel: Rc::new(Channel { socket: socket.into(), awaited: Cell::new(None) }),
            database: 0,
        }
    }

    /// A worker's, for another of the databases.
    pub fn about(&self, database: u8) -> Self {
        Self { channel: Rc::clone(&self.channel), database }
    }

    pub fn channel(&self) -> &File {
        &self.channel.socket
    }

    pub fn empty_file(&self, layer: Layer) -> Result<File> {
        match self.ask(&WorkerRequest::EmptyFile(layer))? {
            (WorkerReply::Opened, mut files) if !files.is_empty() => Ok(files.remove(0)),
            (other, _) => Err(unexpected(other)),
        }
    }

    /// Whether these are the first bindings that any child has reported for this database.
    pub fn pin(&self, bindings: u64) -> Result<bool> {
        match self.ask(&WorkerRequest::Pin(bindings))? {
            (WorkerReply::Pinned(holds), _) => Ok(holds),
            (other, _) => Err(unexpected(other)),
        }
    }

    /// For a request that has no reply.
    pub fn tell(&self, request: &WorkerRequest) -> io::Result<()> {
        self.take_awaited_status()?;
        self.channel()
            .write_all(&frame::encode(&Addressed { request: *request, database: self.database }))
    }

    pub fn status(&self) -> Result<Status> {
        match self.ask(&WorkerRequest::Status)? {
            (WorkerReply::Status(status), _) => Ok(status),
            (other, _) => Err(unexpected(other)),
        }
    }

    /// Asks for the status, and does not wait for it. Nothing that is read may be let out before `confirm`.
    pub fn assume(&self, status: Status) -> Result<Rc<Assumption>> {
        self.tell(&WorkerRequest::Status)?;
        let assumption = Rc::new(Assumption { status, is_confirmed: Cell::new(false) });
        self.channel.awaited.set(Some(Rc::clone(&assumption)));
        Ok(assumption)
    }

    pub fn confirm(&self, assumption: &Assumption) -> Result<()> {
        self.take_awaited_status()?;
        if assumption.is_confirmed.get() { Ok(()) } else { Err(DatabaseFault::Changed.into()) }
    }

    fn take_awaited_status(&self) -> io::Result<()> {
        if let Some(assumption) = self.channel.awaited.take()
            && let (WorkerReply::Status(status), _) = self.receive()?
        {
            assumption.is_confirmed.set(status == assumption.status);
        }
        Ok(())
    }

    pub fn open_database(&self) -> Result<File> {
        self.open(Part::Database)
    }

    /// Opens the very file that a status described.
    pub fn open_side_file(&self, part: Part, expected: Stamp) -> Result<File> {
        match self.open(part) {
            Ok(file) if stamp_of(&file)?.id == expected.id => Ok(file),
            Ok(_)
            | Err(Error::Unavailable(DatabaseFault::Refused(_, Refusal::Os(libc::ENOENT)))) => {
                Err(DatabaseFault::Changed.into())
            }
            Err(error) => Err(error),
        }
    }

    fn open(&self, part: Part) -> Result<File> {
        match self.ask(&WorkerRequest::Open(part))? {
            // The kernel drops a descriptor for which this process has no room.
            (WorkerReply::Opened, mut files) => {
                Ok(files.pop().ok_or(DatabaseFault::Refused(part, Refusal::Os(libc::EMFILE)))?)
            }
            (other, _) => Err(unexpected(other)),
        }
    }

    pub fn ask(&self, request: &WorkerRequest) -> io::Result<(WorkerReply, Vec<File>)> {
        self.tell(request)?;
        self.receive()
    }

    pub fn receive(&self) -> io::Result<(WorkerReply, Vec<File>)> {
        system::before(Operation::Request);
        let mut buffer = [0; MAX_REPLY_BYTES];
        let (message, descriptors) = descriptors::receive(self.channel(), &mut buffer)?;
        Ok((frame::decode_message(message)?, descriptors.into_iter().map(File::from).collect()))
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
    Ok(Stamp::of(&system::status(file)?))
}
