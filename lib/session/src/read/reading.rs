//! An `AgentView` for the length of one job, and the state of the data that it shows.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use shop_sql_ipc::supervision::SealedCopy;
use shop_sql_sqlite::{
    error::Result,
    storage::{Broker, Contents, Snapshot, Version},
};

use super::copies::OpenCopy;
use crate::agent::AgentView;

/// What a job reads from.
pub struct Reading<'a> {
    pub agent: &'a AgentView,
    pub(super) origin: Origin<'a>,
}

pub(super) enum Origin<'a> {
    Sample,
    Copy(&'a OpenCopy),
    File {
        snapshot: &'a Snapshot,
        broker: &'a Broker,
    },
    /// The databases that a query joins.
    Several(Vec<Origin<'a>>),
}

impl Reading<'_> {
    /// Fails if what has been read so far may be torn.
    pub fn confirm(&self) -> Result<()> {
        self.origin.confirm()
    }

    /// Equal in two readings only if they see the same data.
    pub fn version(&self) -> Option<Version> {
        self.origin.version()
    }

    /// Differs between two readings if the data has changed in between.
    pub fn fingerprint(&self) -> u64 {
        self.origin.fingerprint()
    }

    /// When the oldest of its sealed copies was current, since the Unix epoch.
    pub fn as_of(&self) -> Option<Duration> {
        self.origin.as_of()
    }

    pub fn copy(&self) -> Option<(SealedCopy, Contents)> {
        match self.origin {
            Origin::Copy(copy) => Some((copy.about, Contents::Layered(copy.layers.clone()))),
            _ => None,
        }
    }

    pub(super) fn run<T>(self, job: impl FnOnce(&Reading) -> Result<T>) -> Result<T> {
        let outcome = job(&self);
        self.agent.gates.end_call();
        outcome
    }
}

impl Origin<'_> {
    fn confirm(&self) -> Result<()> {
        match self {
            Self::File { snapshot, broker } => snapshot.confirm(broker),
            Self::Several(all) => all.iter().try_for_each(Self::confirm),
            Self::Sample | Self::Copy(_) => Ok(()),
        }
    }

    fn version(&self) -> Option<Version> {
        match self {
            Self::Sample => Some(Version::Sample),
            Self::Copy(copy) => Some(Version::Copy(copy.about.digest)),
            Self::File { snapshot, .. } => snapshot.settled_version(),
            Self::Several(all) => {
                all.iter().map(Self::version).collect::<Option<_>>().map(Version::Several)
            }
        }
    }

    fn fingerprint(&self) -> u64 {
        match self {
            Self::Sample => 0,
            Self::Copy(copy) => copy.about.digest,
            Self::File { snapshot, .. } => snapshot.fingerprint(),
            Self::Several(all) => {
                let mut hasher = DefaultHasher::new();
                all.iter().for_each(|origin| origin.fingerprint().hash(&mut hasher));
                hasher.finish()
            }
        }
    }

    fn as_of(&self) -> Option<Duration> {
        match self {
            Self::Copy(copy) => Some(copy.about.as_of),
            Self::Several(all) => all.iter().filter_map(Self::as_of).min(),
            Self::Sample | Self::File { .. } => None,
        }
    }
}
