//! What a job is given: an `AgentVisibleDatabase`, and the identity of the data that the view shows.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use shop_sql_ipc::supervision::SealedCopyInfo;
use shop_sql_sqlite::{
    error::Result,
    storage::{DataVersion, ReadOnlyFile, Snapshot, SupervisorClient},
};

use super::copies::OpenCopy;
use crate::agent::AgentVisibleDatabase;

/// One state of a database, open for the length of one job.
pub struct CurrentRead<'a> {
    /// The database as the agent sees it.
    pub agent: &'a AgentVisibleDatabase,
    /// Where the data that `agent` shows comes from.
    pub(super) origin: DataOrigin<'a>,
}

/// Where the data that a job reads comes from.
pub(super) enum DataOrigin<'a> {
    /// The built-in sample, which never changes.
    Sample,
    /// A sealed copy of the visible data.
    Copy(&'a OpenCopy),
    /// A snapshot of the database's file, and the channel to the supervisor that confirming the snapshot needs.
    File { snapshot: &'a Snapshot, supervisor_client: &'a SupervisorClient },
    /// The origins of the several databases that one query joins.
    Several(Vec<DataOrigin<'a>>),
}

impl CurrentRead<'_> {
    /// Fails if what the job has read so far may be torn, that is, may mix two states of the database.
    pub fn confirm(&self) -> Result<()> {
        self.origin.confirm()
    }

    /// An identifier of the data, which is equal for two reads only if they see the same data. Returns `None` if
    /// the file was written too recently to promise that.
    pub fn data_version(&self) -> Option<DataVersion> {
        self.origin.data_version()
    }

    /// A hash of the data's state, which differs between two reads if the data has changed in between.
    pub fn data_fingerprint(&self) -> u64 {
        self.origin.data_fingerprint()
    }

    /// When the oldest sealed copy in this read was last current, since the Unix epoch. Returns `None` without a copy.
    pub fn oldest_copy_time(&self) -> Option<Duration> {
        self.origin.oldest_copy_time()
    }

    /// The metadata and the bytes of the sealed copy, if this is a read of a single sealed copy.
    pub fn sealed_copy(&self) -> Option<(SealedCopyInfo, ReadOnlyFile)> {
        let DataOrigin::Copy(copy) = self.origin else { return None };
        Some((copy.metadata, ReadOnlyFile::Layered(copy.layers.clone())))
    }

    /// Runs `job` on this read, and then frees what the connection kept only for that job.
    pub(super) fn run_job<T>(self, job: impl FnOnce(&CurrentRead) -> Result<T>) -> Result<T> {
        let outcome = job(&self);
        self.agent.end_call();
        outcome
    }
}

impl DataOrigin<'_> {
    /// Fails if a read of any file's snapshot so far may have mixed two states of that file.
    fn confirm(&self) -> Result<()> {
        match self {
            Self::Sample | Self::Copy(_) => {}
            Self::File { snapshot, supervisor_client } => snapshot.confirm(supervisor_client)?,
            Self::Several(origins) => {
                for origin in origins {
                    origin.confirm()?;
                }
            }
        }
        Ok(())
    }

    /// An identifier that is equal for two origins only if they hold the same data, or `None` if there is no safe one.
    fn data_version(&self) -> Option<DataVersion> {
        match self {
            Self::Sample => Some(DataVersion::Sample),
            Self::Copy(copy) => Some(DataVersion::Copy(copy.metadata.digest)),
            Self::File { snapshot, .. } => snapshot.settled_version(),
            Self::Several(origins) => {
                let versions = origins.iter().map(Self::data_version).collect::<Option<_>>()?;
                Some(DataVersion::Several(versions))
            }
        }
    }

    /// A hash of the data's state, which changes when the data does.
    fn data_fingerprint(&self) -> u64 {
        match self {
            Self::Sample => 0,
            Self::Copy(copy) => copy.metadata.digest,
            Self::File { snapshot, .. } => snapshot.fingerprint(),
            Self::Several(origins) => {
                let mut hasher = DefaultHasher::new();
                for origin in origins {
                    origin.data_fingerprint().hash(&mut hasher);
                }
                hasher.finish()
            }
        }
    }

    /// When the oldest sealed copy here was last current, since the Unix epoch. Returns `None` if there is no copy.
    fn oldest_copy_time(&self) -> Option<Duration> {
        match self {
            Self::Sample | Self::File { .. } => None,
            Self::Copy(copy) => Some(copy.metadata.as_of),
            Self::Several(origins) => origins.iter().filter_map(Self::oldest_copy_time).min(),
        }
    }
}
