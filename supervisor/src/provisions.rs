//! What workers are given. It is fixed from the command line, so no request can change it.

use std::{io, os::fd::OwnedFd};

use shop_sql_policy::Policy;
use shop_sql_wire::supervision::{WorkerReply, WorkerRequest};

use crate::{
    child::Child,
    children::SealerCode,
    database::Database,
    handing::{self, not_for_it},
    sealing::Sealing,
};

/// Fixed by the command line, so no child can change it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Tool calls, from a host or a terminal.
    Calls,
    /// A person examines the policy. That calls no tool, so no audit log is opened.
    Review,
}

pub struct Provisions<'a> {
    /// None for the built-in sample, and for sealed workers.
    database: Option<&'a Database>,
    pub key: Option<&'a OwnedFd>,
    pub sealing: Option<Sealing<'a>>,
}

impl<'a> Provisions<'a> {
    pub fn new(
        policy: &Policy,
        purpose: Purpose,
        database: Option<&'a Database>,
        key: Option<&'a OwnedFd>,
        sealer: SealerCode<'a>,
    ) -> Self {
        let sealing = policy.seals().then(|| Sealing::new(policy, sealer, key, database));
        // The heart of sealed hiding: for the agent's calls, only the sealer gets the database and the key.
        if sealing.is_some() && purpose == Purpose::Calls {
            return Self { database: None, key: None, sealing };
        }
        Self { database, key, sealing }
    }

    /// Fails if the worker must be ended.
    pub fn answer(&mut self, worker: &Child) -> io::Result<()> {
        match (worker.receive()?, &mut self.sealing) {
            (WorkerRequest::Status, _) => handing::status(worker, self.database),
            (WorkerRequest::Open(part), _) => handing::file(worker, self.database, part),
            (WorkerRequest::Fit, Some(sealing)) => worker.send(&sealing.fit(), &[]),
            (WorkerRequest::NewestCopy, Some(sealing)) => {
                worker.send(&WorkerReply::NewestCopy(sealing.newest()), &[])
            }
            (WorkerRequest::Copy { awaited, held }, Some(sealing)) => match sealing.copy(awaited) {
                (WorkerReply::Copy(about), Some(copy)) if held != Some(about.generation) => {
                    worker.send(&WorkerReply::Copy(about), &[copy])
                }
                (reply, _) => worker.send(&reply, &[]),
            },
            (_, None) => Err(not_for_it()),
        }
    }
}
