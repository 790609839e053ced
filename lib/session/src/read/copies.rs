//! A worker's side of sealed hiding: waits for a current copy, and keeps that copy open between calls.

use std::{
    fs::File,
    rc::Rc,
    time::{Duration, Instant},
};

use shop_sql_ipc::supervision::{SealedCopyInfo, SealerRunNumber, WorkerReply, WorkerRequest};
use shop_sql_messages::failure::FailureCode;
use shop_sql_rules::PolicyWithInputs;
use shop_sql_sqlite::{
    allowance::Deadline,
    error::{Error, Result},
    storage::{DatabaseFiles, LayeredDatabaseCopy, SupervisorClient, error_for_reply, pause_after},
};

use crate::agent::AgentVisibleDatabase;

/// A worker stops waiting for a copy this long before the call's deadline, so that its error can say what it waited for.
const TIME_RESERVED_FOR_REPLY: Duration = Duration::from_millis(50);

/// How long a worker keeps its old copy while it waits for a newer one. A longer wait means that the copy is
/// being made anew, and the old copy's memory should be freed meanwhile.
const MAX_WAIT_WITH_OLD_COPY: Duration = Duration::from_millis(500);

/// How often a call that waits for a copy reports the copy's size so far.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);

/// A sealed copy that this worker has a connection to.
pub struct OpenCopy {
    /// What the supervisor said of the copy: its digest, its origin and its time.
    pub metadata: SealedCopyInfo,
    /// The sealed files that hold the copy's pages.
    pub layers: Rc<LayeredDatabaseCopy>,
    /// The connection to the copy.
    pub agent: AgentVisibleDatabase,
}

/// Waits for a current sealed copy, and opens it. The connection of `held`, the last call's copy, is used again
/// where it can be. During the wait, `on_progress` is told how many MiB a new copy has so far.
pub fn open_current_copy(
    mut held: Option<OpenCopy>,
    supervisor_client: &SupervisorClient,
    rules: &PolicyWithInputs,
    deadline: Deadline,
    on_progress: fn(u64),
) -> Result<OpenCopy> {
    let keep_held_until = Deadline::after(MAX_WAIT_WITH_OLD_COPY);
    let (reply, files) = poll_while_sealing(supervisor_client, deadline, on_progress, |awaited| {
        if awaited.is_some() && keep_held_until.has_passed() {
            held = None;
        }
        WorkerRequest::Copy { awaited, held: held.as_ref().map(|copy| copy.metadata.digest) }
    })?;
    let WorkerReply::Copy(metadata) = reply else { return Err(error_for_reply(reply)) };
    match held {
        Some(held) if held.metadata.digest == metadata.digest => Ok(OpenCopy { metadata, ..held }),
        // The new copy has only caught up with new rows, so the schema that the connection has parsed still holds.
        Some(held) if held.metadata.fresh_base_run == metadata.fresh_base_run => {
            let connection = &held.agent.planned.connection;
            connection.execute_as_server("COMMIT")?;
            held.layers.switch_to_files(files)?;
            connection.begin_read()?;
            held.agent.count_data_change();
            Ok(OpenCopy { metadata, ..held })
        }
        _ => {
            let layers = Rc::new(LayeredDatabaseCopy::default());
            layers.switch_to_files(files)?;
            let copy_files = DatabaseFiles::sealed_copy(layers.clone());
            let agent = AgentVisibleDatabase::open_already_checked(rules, &copy_files, &[])?;
            Ok(OpenCopy { metadata, layers, agent })
        }
    }
}

/// Waits until a sealer has found that the policy fits the database, which it does before it copies anything.
pub fn wait_for_fit_check(supervisor_client: &SupervisorClient, deadline: Deadline) -> Result<()> {
    let ignore_progress = |_mib| ();
    let (reply, _) = poll_while_sealing(supervisor_client, deadline, ignore_progress, |_| {
        WorkerRequest::DoesPolicyFit
    })?;
    match reply {
        WorkerReply::PolicyFits => Ok(()),
        other => Err(error_for_reply(other)),
    }
}

/// Asks the supervisor whether `copy` is still the newest sealed copy of its database.
pub fn is_newest_copy(copy: &OpenCopy, supervisor_client: &SupervisorClient) -> bool {
    let Ok((reply, _)) = supervisor_client.request(&WorkerRequest::NewestCopy) else {
        return false;
    };
    reply == WorkerReply::NewestCopy(Some(copy.metadata.digest))
}

/// Sends the supervisor a request again and again, until the reply is something other than "still sealing".
/// Polling leaves the supervisor no request to remember. `make_request` gets the sealer's run that is awaited, if any.
fn poll_while_sealing(
    supervisor_client: &SupervisorClient,
    deadline: Deadline,
    on_progress: fn(u64),
    mut make_request: impl FnMut(Option<SealerRunNumber>) -> WorkerRequest,
) -> Result<(WorkerReply, Vec<File>)> {
    let started = Instant::now();
    let mut awaited = None;
    let mut next_progress = Deadline::after(PROGRESS_INTERVAL);
    loop {
        let (reply, files) = supervisor_client.request(&make_request(awaited))?;
        let WorkerReply::Sealing { awaited: generation, mib } = reply else {
            return Ok((reply, files));
        };
        awaited = Some(generation);
        if deadline.time_left() <= TIME_RESERVED_FOR_REPLY {
            return Err(copy_not_ready_error(mib));
        }
        if next_progress.has_passed() {
            on_progress(mib);
            next_progress = Deadline::after(PROGRESS_INTERVAL);
        }
        pause_after(started.elapsed());
    }
}

/// The error for a call whose time ran out while the sealed copy had only `mib` MiB.
fn copy_not_ready_error(mib: u64) -> Error {
    let message = format!(
        "The copy of the visible data was not ready in time, and has {mib} MiB so far. The query itself has not run."
    );
    FailureCode::QueryTimeout
        .with_message(message)
        .with_hint("The copying goes on, so send the same call again.")
        .into()
}
