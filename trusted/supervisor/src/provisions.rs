//! What workers are given. It is fixed from the command line, so no request can change it.

use std::{io, os::fd::OwnedFd};

use shop_sql_config::Policy;
use shop_sql_ipc::supervision::{Addressed, WorkerReply, WorkerRequest};

use crate::{child::Child, children::SealerCode, database::Database, handing, sealing::Sealing};

/// Fixed by the command line, so no child can change it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Tool calls, from a host or a terminal.
    Calls,
    /// A person examines the policy. That calls no tool, so no audit log is opened.
    Review,
}

pub struct Provisions<'a> {
    /// By number, with None for the built-in sample. Empty for sealed workers.
    databases: &'a [Option<Database>],
    pub key: Option<&'a OwnedFd>,
    /// By number. Empty unless the policy seals.
    pub sealings: Vec<Sealing<'a>>,
}

impl<'a> Provisions<'a> {
    pub fn new(
        policy: &Policy,
        purpose: Purpose,
        databases: &'a [Option<Database>],
        key: Option<&'a OwnedFd>,
        sealer: SealerCode<'a>,
    ) -> Self {
        let sealed = databases.iter().enumerate().filter(|_| policy.seals());
        let sealings = sealed
            .map(|(number, database)| Sealing::new(policy, sealer, key, number, database.as_ref()))
            .collect();
        // The heart of sealed hiding: for the agent's calls, only the sealer gets the database and the key.
        if policy.seals() && purpose == Purpose::Calls {
            return Self { databases: &[], key: None, sealings };
        }
        Self { databases, key, sealings }
    }

    /// For calls, the main database's copy is begun before the first one comes.
    pub fn started(mut self, purpose: Purpose) -> Self {
        if let (Some(sealing), Purpose::Calls) = (self.sealings.first_mut(), purpose) {
            sealing.start();
        }
        self
    }

    /// Fails if the worker must be ended.
    pub fn answer(&mut self, worker: &Child) -> io::Result<()> {
        let Addressed { request, database: number }: Addressed = worker.receive()?;
        let database = self.databases.get(usize::from(number)).and_then(Option::as_ref);
        match (request, self.sealings.get_mut(usize::from(number))) {
            (WorkerRequest::Fit, Some(sealing)) => worker.send(&sealing.fit(), &[]),
            (WorkerRequest::NewestCopy, Some(sealing)) => {
                worker.send(&WorkerReply::NewestCopy(sealing.newest_digest()), &[])
            }
            (WorkerRequest::Copy { awaited, held }, Some(sealing)) => {
                match sealing.copy(awaited)? {
                    (WorkerReply::Copy(about), layers) if held != Some(about.digest) => {
                        worker.send(&WorkerReply::Copy(about), &layers)
                    }
                    (reply, _) => worker.send(&reply, &[]),
                }
            }
            _ => handing::answer(worker, request, database),
        }
    }
}
