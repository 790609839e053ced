//! Runs a job on several databases at once, for a query that joins them. The connection is opened for the one
//! call, on descriptors of its own, so it shares no lock with the connections that the readers keep.

use std::rc::Rc;

use shop_sql_rules::DatabaseSource;
use shop_sql_sqlite::{
    error::Result,
    storage::{DatabaseFiles, Snapshot, on_snapshots},
};

use super::{
    current_read::{CurrentRead, DataOrigin},
    reader::{DatabaseReader, ReadOptions},
};
use crate::agent::AgentVisibleDatabase;

/// Runs `job` on one connection that has the databases of all `readers`, as the agent sees them. If the `main`
/// database is among them, its reader must come first.
pub fn read_several_databases<T>(
    readers: &mut [&mut DatabaseReader],
    options: ReadOptions,
    mut job: impl FnMut(&CurrentRead) -> Result<T>,
) -> Result<T> {
    let mut brokers_of_files = Vec::new();
    for reader in readers.iter_mut() {
        if reader.policy_with_inputs.policy.uses_sealed_copy() {
            reader.copy = Some(reader.take_current_copy(options)?);
        } else if let DatabaseSource::File(_) = reader.source {
            brokers_of_files.push(reader.supervisor_client.clone());
        }
    }
    let first_rules = &readers[0].policy_with_inputs;
    let limits = first_rules.read_limits(options.deadline, options.streams_rows);
    on_snapshots(&brokers_of_files, limits, |snapshots| {
        let databases = names_and_files(readers, snapshots);
        let (_, first_files) = &databases[0];
        let agent =
            AgentVisibleDatabase::open_already_checked(first_rules, first_files, &databases[1..])?;
        let mut origins = Vec::new();
        for copy in readers.iter().filter_map(|reader| reader.copy.as_ref()) {
            origins.push(DataOrigin::Copy(copy));
        }
        for (snapshot, supervisor_client) in snapshots.iter().zip(&brokers_of_files) {
            origins.push(DataOrigin::File { snapshot, supervisor_client });
        }
        CurrentRead { agent: &agent, origin: DataOrigin::Several(origins) }.run_job(&mut job)
    })
}

/// Returns each reader's database name and the files that SQLite should open for it. `snapshots` has one item, in
/// order, for each reader that reads the database's own file.
fn names_and_files<'a>(
    readers: &'a [&mut DatabaseReader],
    snapshots: &[Snapshot],
) -> Vec<(&'a str, Rc<DatabaseFiles>)> {
    let mut snapshots = snapshots.iter();
    let mut databases = Vec::new();
    for reader in readers {
        let files = match (&reader.copy, &reader.source) {
            (Some(copy), _) => DatabaseFiles::sealed_copy(copy.layers.clone()),
            (None, DatabaseSource::Sample(bytes)) => DatabaseFiles::from_static_bytes(bytes),
            (None, DatabaseSource::File(_)) => {
                snapshots.next().expect("each file has a snapshot").files()
            }
        };
        databases.push((
            reader.policy_with_inputs.policy.attached_as.as_deref().unwrap_or_default(),
            files,
        ));
    }
    databases
}
