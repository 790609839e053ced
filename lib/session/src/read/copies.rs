//! A worker's side of sealed hiding: waits for a current copy, and keeps that copy open between calls.

use std::{
    fs::File,
    rc::Rc,
    time::{Duration, Instant},
};

use shop_sql_ipc::supervision::{Generation, SealedCopy, WorkerReply, WorkerRequest};
use shop_sql_messages::failure::Code;
use shop_sql_rules::Rules;
use shop_sql_sqlite::{
    allowance::Deadline,
    error::{Error, Result},
    storage::{Broker, Files, Layers, pause_after, unexpected},
};

use crate::agent::AgentView;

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
    pub metadata: SealedCopy,
    /// The sealed files that hold the copy's pages.
    pub layers: Rc<Layers>,
    /// The connection to the copy.
    pub agent: AgentView,
}

/// Waits for a current sealed copy, and opens it. The connection of `held`, the last call's copy, is used again
/// where it can be. During the wait, `on_progress` is told how many MiB a new copy has so far.
pub fn open_current_copy(
    mut held: Option<OpenCopy>,
    broker: &Broker,
    rules: &Rules,
    deadline: Deadline,
    on_progress: fn(u64),
) -> Result<OpenCopy> {
    let keep_held_until = Deadline::after(MAX_WAIT_WITH_OLD_COPY);
    let (reply, files) = poll_while_sealing(broker, deadline, on_progress, |awaited| {
        if awaited.is_some() && keep_held_until.has_passed() {
            held = None;
        }
        WorkerRequest::Copy { awaited, held: held.as_ref().map(|copy| copy.metadata.digest) }
    })?;
    let WorkerReply::Copy(metadata) = reply else { return Err(unexpected(reply)) };
    match held {
        Some(held) if held.metadata.digest == metadata.digest => Ok(OpenCopy { metadata, ..held }),
        // The new copy has only caught up with new rows, so the schema that the connection has parsed still holds.
        Some(held) if held.metadata.origin == metadata.origin => {
            let connection = &held.agent.planned.connection;
            connection.own_sql("COMMIT")?;
            held.layers.set(files)?;
            connection.begin()?;
            held.agent.count_data_change();
            Ok(OpenCopy { metadata, ..held })
        }
        _ => {
            let layers = Rc::new(Layers::default());
            layers.set(files)?;
            let copy_files = Files::sealed_copy(layers.clone());
            let agent = AgentView::open_already_checked(rules, &copy_files, &[])?;
            Ok(OpenCopy { metadata, layers, agent })
        }
    }
}

/// Waits until a sealer has found that the policy fits the database, which it does before it copies anything.
pub fn wait_for_fit_check(broker: &Broker, deadline: Deadline) -> Result<()> {
    let ignore_progress = |_mib| ();
    let (reply, _) = poll_while_sealing(broker, deadline, ignore_progress, |_| WorkerRequest::Fit)?;
    match reply {
        WorkerReply::Fits => Ok(()),
        other => Err(unexpected(other)),
    }
}

/// Asks the supervisor whether `copy` is still the newest sealed copy of its database.
pub fn is_newest_copy(copy: &OpenCopy, broker: &Broker) -> bool {
    let Ok((reply, _)) = broker.ask(&WorkerRequest::NewestCopy) else { return false };
    reply == WorkerReply::NewestCopy(Some(copy.metadata.digest))
}

/// Sends the supervisor a request again and again, until the reply is something other than "still sealing".
/// Polling leaves the supervisor no request to remember. `make_request` gets the sealer's run that is awaited, if any.
fn poll_while_sealing(
    broker: &Broker,
    deadline: Deadline,
    on_progress: fn(u64),
    mut make_request: impl FnMut(Option<Generation>) -> WorkerRequest,
) -> Result<(WorkerReply, Vec<File>)> {
    let started = Instant::now();
    let mut awaited = None;
    let mut next_progress = Deadline::after(PROGRESS_INTERVAL);
    loop {
        let (reply, files) = broker.ask(&make_request(awaited))?;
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
    Code::QueryTimeout
        .because(message)
        .hint("The copying goes on, so send the same call again.")
        .into()
}
