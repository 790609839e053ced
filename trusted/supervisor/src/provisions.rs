//! Decides whether workers get the database's files or only a sealed copy, and answers their
//! requests accordingly. The command line and the policy fix the choice, so no request can change
//! it.

use std::{io, os::fd::OwnedFd};

use shop_sql_config::Policy;
use shop_sql_ipc::supervision::{DatabaseRequest, WorkerReply, WorkerRequest};

use crate::{
    child::ChildProcess,
    children::SealerMain,
    database::ServedDatabase,
    file_requests::answer_file_request,
    sealing::{CopyOutcome, SealedCopyManager},
};

/// Why the program was launched: to answer tool calls, or for a person to review the policy. The
/// command line fixes this, so no child process can change it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LaunchPurpose {
    /// The program answers tool calls, from an MCP host or from a terminal.
    ToolCalls,
    /// A person examines the policy. No tool is called, so no audit log is opened, and workers may
    /// read the real tables.
    PolicyReview,
}

/// The databases, the key and the sealed copies that the supervisor may give to workers.
pub struct WorkerResources<'a> {
    /// The databases whose files a worker may have opened, by the database's number. An entry is
    /// `None` for the built-in sample. The list is empty if workers get only sealed copies.
    openable_databases: &'a [Option<ServedDatabase>],
    /// The key of the SQL function `pseudonym()`, if there is one and workers may have it.
    pub pseudonym_key: Option<&'a OwnedFd>,
    /// The manager of each database's sealed copy, by the database's number. The list is empty
    /// unless the policy uses sealed copies.
    pub copy_managers: Vec<SealedCopyManager<'a>>,
}

impl<'a> WorkerResources<'a> {
    /// Decides what workers may be given, from the policy and from why the program was launched.
    pub fn new(
        policy: &Policy,
        purpose: LaunchPurpose,
        databases: &'a [Option<ServedDatabase>],
        pseudonym_key: Option<&'a OwnedFd>,
        sealer_main: SealerMain<'a>,
    ) -> Self {
        let mut copy_managers = Vec::new();
        if policy.uses_sealed_copy() {
            for (number, database) in databases.iter().enumerate() {
                copy_managers.push(SealedCopyManager::new(
                    policy,
                    sealer_main,
                    pseudonym_key,
                    number,
                    database.as_ref(),
                ));
            }
        }
        // Sealed hiding rests on this branch: when workers run the agent's calls, they get neither
        // a database nor the key. Only the sealers get those.
        if policy.uses_sealed_copy() && purpose == LaunchPurpose::ToolCalls {
            return Self { openable_databases: &[], pseudonym_key: None, copy_managers };
        }
        Self { openable_databases: databases, pseudonym_key, copy_managers }
    }

    /// Starts to make the main database's sealed copy, if the policy uses sealed copies, so that
    /// the copy is under way before the first call comes.
    pub fn start_sealing_main_database(&mut self) {
        if let Some(manager) = self.copy_managers.first_mut() {
            manager.start_run();
        }
    }

    /// Reads one request from a worker, and answers it. An error means that the worker has hung up
    /// or has broken the protocol, and must be killed.
    pub fn answer_worker(&mut self, worker: &ChildProcess) -> io::Result<()> {
        let DatabaseRequest { request, database } = worker.receive_request()?;
        let number = usize::from(database);
        match (request, self.copy_managers.get_mut(number)) {
            (WorkerRequest::DoesPolicyFit, Some(manager)) => {
                let reply = manager.answer_whether_policy_fits();
                worker.send_reply(&reply, &[])
            }
            (WorkerRequest::NewestCopy, Some(manager)) => {
                worker.send_reply(&WorkerReply::NewestCopy(manager.newest_copy_digest()), &[])
            }
            (WorkerRequest::Copy { awaited, held }, Some(manager)) => {
                let outcome = manager.request_current_copy(awaited)?;
                send_copy_outcome(worker, outcome, held)
            }
            _ => {
                let database = self.openable_databases.get(number).and_then(Option::as_ref);
                answer_file_request(worker, request, database)
            }
        }
    }
}

/// Replies to a worker's request for a sealed copy. The copy's files are attached, unless
/// `held_digest` shows that the worker has that very copy open already.
fn send_copy_outcome(
    worker: &ChildProcess,
    outcome: CopyOutcome,
    held_digest: Option<u64>,
) -> io::Result<()> {
    match outcome {
        CopyOutcome::Ready(copy) if held_digest == Some(copy.info.digest) => {
            worker.send_reply(&WorkerReply::Copy(copy.info), &[])
        }
        CopyOutcome::Ready(copy) => {
            let files: Vec<&OwnedFd> = copy.files.iter().map(|file| file.as_ref()).collect();
            worker.send_reply(&WorkerReply::Copy(copy.info), &files)
        }
        CopyOutcome::Failed(fault) => worker.send_reply(&WorkerReply::NoCopy(fault), &[]),
        CopyOutcome::Pending { awaited_run, written_mib } => {
            worker.send_reply(&WorkerReply::Sealing { awaited: awaited_run, mib: written_mib }, &[])
        }
    }
}
