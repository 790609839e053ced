//! A worker's or a sealer's channel to the supervisor, which opens the database's files for it.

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
        CopyFileKind, DatabaseFileKind, DatabaseFilesStatus, DatabaseRequest, FileRefusal,
        FileStamp, MAX_SUPERVISOR_REPLY_BYTES, WorkerReply, WorkerRequest,
    },
};
use shop_sql_sandbox::descriptors;

use crate::{
    error::{DatabaseFault, Error, Result},
    system::{self, Operation},
};

/// Sends the supervisor requests about one database. Its clones share one socket.
#[derive(Clone)]
pub struct SupervisorClient {
    channel: Rc<SupervisorSocket>,
    /// The database's place among those that are served. The main database has 0.
    database_number: u8,
}

/// The socket to the supervisor, and the request on it whose reply has not been read yet.
struct SupervisorSocket {
    socket: File,
    /// A status request that was sent without waiting. Its reply is the next message on the socket.
    unanswered_check: Cell<Option<Rc<StatusCheck>>>,
}

/// A check that a database's files still have a known status. The supervisor makes the check while
/// the worker already runs its query.
pub struct StatusCheck {
    expected_status: DatabaseFilesStatus,
    has_passed: Cell<bool>,
}

impl SupervisorClient {
    /// Creates a client for the main database. A sealer's socket leads to that sealer's one database.
    pub fn new(socket: OwnedFd) -> Self {
        let channel = SupervisorSocket { socket: socket.into(), unanswered_check: Cell::new(None) };
        Self { channel: Rc::new(channel), database_number: 0 }
    }

    /// A client on the same socket, whose requests concern the database with this number.
    pub fn for_database(&self, database_number: u8) -> Self {
        Self { channel: Rc::clone(&self.channel), database_number }
    }

    /// The socket to the supervisor.
    pub fn socket(&self) -> &File {
        &self.channel.socket
    }

    /// Asks the supervisor for a new, empty file in memory, in which a sealer writes a layer of its copy.
    pub fn create_copy_file(&self, layer: CopyFileKind) -> Result<File> {
        match self.request(&WorkerRequest::EmptyFile(layer))? {
            (WorkerReply::Opened, mut files) if !files.is_empty() => Ok(files.remove(0)),
            (other, _) => Err(error_for_reply(other)),
        }
    }

    /// Reports a digest of which columns the names in a group of the policy's rules refer to. The
    /// supervisor keeps the first digest that it gets for that group, and this returns whether the two are equal.
    pub fn pin_name_bindings(&self, group: u16, digest: u64) -> Result<bool> {
        match self.request(&WorkerRequest::PinRulesDigest { group, digest })? {
            (WorkerReply::RulesDigestMatches(is_same), _) => Ok(is_same),
            (other, _) => Err(error_for_reply(other)),
        }
    }

    /// Sends the supervisor a request, and does not wait for a reply.
    pub fn send_request(&self, request: &WorkerRequest) -> io::Result<()> {
        self.receive_unanswered_check()?;
        let message = DatabaseRequest { request: *request, database: self.database_number };
        self.socket().write_all(&frame::encode_frame(&message))
    }

    /// Sends the supervisor a request, and returns its reply with the files that came with that.
    pub fn request(&self, request: &WorkerRequest) -> io::Result<(WorkerReply, Vec<File>)> {
        self.send_request(request)?;
        self.receive()
    }

    /// Waits for the supervisor's next message, and returns it with the files that came with it.
    pub fn receive(&self) -> io::Result<(WorkerReply, Vec<File>)> {
        system::before(Operation::Request);
        let mut buffer = [0; MAX_SUPERVISOR_REPLY_BYTES];
        let (message, descriptors) =
            descriptors::receive_with_descriptors(self.socket(), &mut buffer)?;
        Ok((frame::decode_whole_frame(message)?, descriptors.into_iter().map(File::from).collect()))
    }

    /// Asks the supervisor which of the database's files exist, and for their sizes and change times.
    pub(super) fn status(&self) -> Result<DatabaseFilesStatus> {
        match self.request(&WorkerRequest::Status)? {
            (WorkerReply::Status(status), _) => Ok(status),
            (other, _) => Err(error_for_reply(other)),
        }
    }

    /// Asks the supervisor for the files' status, without waiting for the reply. Nothing that is read
    /// meanwhile may be used until `finish_status_check` has succeeded.
    pub(super) fn start_status_check(
        &self,
        expected_status: DatabaseFilesStatus,
    ) -> Result<Rc<StatusCheck>> {
        self.send_request(&WorkerRequest::Status)?;
        let check = Rc::new(StatusCheck { expected_status, has_passed: Cell::new(false) });
        self.channel.unanswered_check.set(Some(Rc::clone(&check)));
        Ok(check)
    }

    /// Waits for the supervisor's reply to a status check, and fails unless the status was the expected one.
    pub(super) fn finish_status_check(&self, check: &StatusCheck) -> Result<()> {
        self.receive_unanswered_check()?;
        if check.has_passed.get() { Ok(()) } else { Err(DatabaseFault::Changed.into()) }
    }

    /// Reads the reply to a status check that is still open, if there is one, and stores its outcome.
    fn receive_unanswered_check(&self) -> io::Result<()> {
        let unanswered_check = self.channel.unanswered_check.take();
        if let Some(check) = unanswered_check {
            let (reply, _) = self.receive()?;
            check.has_passed.set(reply == WorkerReply::Status(check.expected_status));
        }
        Ok(())
    }

    /// Has the supervisor open the database's main file for reading.
    pub(super) fn open_main_file(&self) -> Result<File> {
        self.open_file(DatabaseFileKind::Database)
    }

    /// Has the supervisor open one of the database's side files. Fails with `DatabaseFault::Changed`
    /// unless it is still the file that `expected` describes.
    pub(super) fn open_side_file(
        &self,
        part: DatabaseFileKind,
        expected: FileStamp,
    ) -> Result<File> {
        match self.open_file(part) {
            Ok(file) if stamp_of(&file)?.id == expected.id => Ok(file),
            Ok(_)
            | Err(Error::DatabaseUnavailable(DatabaseFault::Refused(
                _,
                FileRefusal::Os(libc::ENOENT),
            ))) => Err(DatabaseFault::Changed.into()),
            Err(error) => Err(error),
        }
    }

    fn open_file(&self, part: DatabaseFileKind) -> Result<File> {
        let (reply, mut files) = self.request(&WorkerRequest::Open(part))?;
        if reply != WorkerReply::Opened {
            return Err(error_for_reply(reply));
        }
        // The kernel drops a descriptor for which this process has no room.
        Ok(files.pop().ok_or(DatabaseFault::Refused(part, FileRefusal::Os(libc::EMFILE)))?)
    }
}

/// The error for a reply of the supervisor's that is not the one that its request succeeds with.
pub fn error_for_reply(reply: WorkerReply) -> Error {
    match reply {
        WorkerReply::Refused(part, refusal) => DatabaseFault::Refused(part, refusal).into(),
        WorkerReply::NoCopy(fault) => fault.into(),
        _ => frame::protocol_error("the supervisor answered another request").into(),
    }
}

/// An open file's inode, size and change time.
pub fn stamp_of(file: &File) -> io::Result<FileStamp> {
    Ok(FileStamp::from_stat(&system::status(file)?))
}
