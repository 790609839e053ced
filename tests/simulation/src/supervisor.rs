//! Stands in for the supervisor: it opens the database's files for the readers, and keeps the sealed
//! copy. It answers when a reader waits for it, so a seed always gives the same order of events.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    path::PathBuf,
    time::Duration,
};

use nix::{
    poll::{PollFd, PollFlags, poll},
    sys::{
        memfd::{MFdFlags, memfd_create},
        stat::stat,
    },
};
use shop_sql_ipc::{
    frame,
    supervision::{
        CopyFileKind, DatabaseFileKind, DatabaseFilesStatus, DatabaseRequest, FileRefusal,
        FileStamp, MAX_SUPERVISOR_REQUEST_BYTES, SealedCopyInfo, WorkerReply, WorkerRequest,
    },
};
use shop_sql_sandbox::descriptors;
use shop_sql_sqlite::storage::SupervisorClient;

pub struct Supervisor {
    database: PathBuf,
    channels: Vec<OwnedFd>,
    /// The first digest of the rules' meaning that was reported.
    pinned: BTreeMap<u16, u64>,
    /// The file that the sealer is writing.
    draft: Option<(CopyFileKind, File)>,
    /// The sealed base, and then any sealed changes.
    pub layers: Vec<File>,
    copy: SealedCopyInfo,
}

impl Supervisor {
    pub fn new(database: PathBuf) -> Self {
        let copy = SealedCopyInfo {
            fresh_base_run: 0,
            digest: 0,
            as_of: Duration::ZERO,
            sealing_time: Duration::ZERO,
        };
        Self {
            database,
            channels: Vec::new(),
            pinned: BTreeMap::new(),
            draft: None,
            layers: Vec::new(),
            copy,
        }
    }

    /// Opens a channel for a reader.
    pub fn connect(&mut self) -> SupervisorClient {
        let (ours, theirs) = descriptors::message_socket_pair().unwrap();
        self.channels.push(ours);
        SupervisorClient::new(theirs)
    }

    /// Answers every request that has been sent.
    pub fn answer_requests(&mut self) {
        for number in 0..self.channels.len() {
            while has_request(&self.channels[number]) {
                let mut buffer = [0; MAX_SUPERVISOR_REQUEST_BYTES];
                let (message, _) =
                    descriptors::receive_with_descriptors(&self.channels[number], &mut buffer)
                        .unwrap();
                let (reply, files) = self
                    .answer(frame::decode_whole_frame::<DatabaseRequest>(message).unwrap().request);
                let files: Vec<_> = files.iter().map(File::as_raw_fd).collect();
                descriptors::send_with_descriptors(
                    &self.channels[number],
                    &frame::encode_frame(&reply),
                    &files,
                )
                .unwrap();
            }
        }
    }

    /// Makes the file that the sealer has written, if any, a part of the copy.
    pub fn publish(&mut self, digest: u64) {
        self.copy.digest = digest;
        if let Some((layer, file)) = self.draft.take() {
            self.layers.truncate(usize::from(layer == CopyFileKind::ChangedPages));
            self.layers.push(file);
        }
    }

    pub fn status(&self) -> DatabaseFilesStatus {
        let stamp = |part| {
            let mut status = stat(&self.path_of(part)).ok()?;
            use_simulated_change_time(&mut status);
            Some(FileStamp::from_stat(&status))
        };
        DatabaseFilesStatus {
            database: stamp(DatabaseFileKind::Database).expect("the database exists"),
            wal: stamp(DatabaseFileKind::Wal),
            shm: stamp(DatabaseFileKind::Shm),
            journal: stamp(DatabaseFileKind::Journal),
            is_dot_locked: false,
        }
    }

    pub fn open(&self, part: DatabaseFileKind) -> io::Result<File> {
        File::open(self.path_of(part))
    }

    pub fn path_of(&self, part: DatabaseFileKind) -> PathBuf {
        format!("{}{}", self.database.display(), part.suffix()).into()
    }

    fn answer(&mut self, request: WorkerRequest) -> (WorkerReply, Vec<File>) {
        match request {
            WorkerRequest::Status => (WorkerReply::Status(self.status()), Vec::new()),
            WorkerRequest::Open(part) => match self.open(part) {
                Ok(file) => (WorkerReply::Opened, vec![file]),
                Err(error) => (
                    WorkerReply::Refused(part, FileRefusal::Os(error.raw_os_error().unwrap())),
                    Vec::new(),
                ),
            },
            WorkerRequest::PinRulesDigest { group, digest } => {
                let first = *self.pinned.entry(group).or_insert(digest);
                (WorkerReply::RulesDigestMatches(first == digest), Vec::new())
            }
            WorkerRequest::EmptyFile(layer) => {
                if layer == CopyFileKind::FreshBase {
                    self.copy.fresh_base_run += 1;
                }
                let file = File::from(memfd_create(c"copy", MFdFlags::MFD_CLOEXEC).unwrap());
                self.draft = Some((layer, file.try_clone().unwrap()));
                (WorkerReply::Opened, vec![file])
            }
            WorkerRequest::Copy { .. } => (
                WorkerReply::Copy(self.copy),
                self.layers.iter().map(|file| file.try_clone().unwrap()).collect(),
            ),
            other => panic!("no reader of the simulation asks {other:?}"),
        }
    }
}

/// The scheduler keeps a file's simulated time in its modification time, since no program can set
/// its change time.
pub fn use_simulated_change_time(status: &mut libc::stat) {
    (status.st_ctime, status.st_ctime_nsec) = (status.st_mtime, status.st_mtime_nsec);
}

fn has_request(channel: &OwnedFd) -> bool {
    poll(&mut [PollFd::new(channel.as_fd(), PollFlags::POLLIN)], 0_u8).unwrap() > 0
}
