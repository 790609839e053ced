//! A sealed worker's side of sealing: waits for a current copy, and keeps it open between calls.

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
    error::Result,
    storage::{Broker, Files, Layers, pause_after, unexpected},
};

use crate::agent::AgentView;

/// Short of the call's deadline, so that the error says what was waited for.
const TIME_TO_ANSWER: Duration = Duration::from_millis(50);

/// A copy that is made anew takes longer, and the old one's memory need not wait for it.
const CATCHING_UP: Duration = Duration::from_millis(500);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);

pub struct OpenCopy {
    pub about: SealedCopy,
    pub layers: Rc<Layers>,
    pub agent: AgentView,
}

/// `held`, brought up to date, or else its successor. `on_progress` is told how many MiB a new copy has so far.
pub fn current(
    mut held: Option<OpenCopy>,
    broker: &Broker,
    rules: &Rules,
    deadline: Deadline,
    on_progress: fn(u64),
) -> Result<OpenCopy> {
    let dropping = Deadline::after(CATCHING_UP);
    let (reply, files) = wait(broker, deadline, on_progress, |awaited| {
        held.take_if(|_| awaited.is_some() && dropping.has_passed());
        WorkerRequest::Copy { awaited, held: held.as_ref().map(|copy| copy.about.digest) }
    })?;
    let WorkerReply::Copy(about) = reply else { return Err(unexpected(reply)) };
    match held {
        Some(held) if held.about.digest == about.digest => Ok(OpenCopy { about, ..held }),
        // The schema that it has parsed still holds.
        Some(held) if held.about.origin == about.origin => {
            held.agent.base.connection.own_sql("COMMIT")?;
            held.layers.set(files)?;
            held.agent.base.connection.begin()?;
            held.agent.count_a_change();
            Ok(OpenCopy { about, ..held })
        }
        _ => {
            let layers = Rc::new(Layers::default());
            layers.set(files)?;
            Ok(OpenCopy {
                about,
                agent: AgentView::on_checked(rules, &Files::sealed_copy(layers.clone()), &[])?,
                layers,
            })
        }
    }
}

/// Succeeds as soon as a sealer has found that the policy fits.
pub fn check_fit(broker: &Broker, deadline: Deadline) -> Result<()> {
    match wait(broker, deadline, drop, |_| WorkerRequest::Fit)? {
        (WorkerReply::Fits, _) => Ok(()),
        (other, _) => Err(unexpected(other)),
    }
}

pub fn is_newest(copy: &OpenCopy, broker: &Broker) -> bool {
    let newest = WorkerReply::NewestCopy(Some(copy.about.digest));
    broker.ask(&WorkerRequest::NewestCopy).is_ok_and(|(reply, _)| reply == newest)
}

/// Asks again and again, so that the supervisor has no request to remember.
fn wait(
    broker: &Broker,
    deadline: Deadline,
    on_progress: fn(u64),
    mut request: impl FnMut(Option<Generation>) -> WorkerRequest,
) -> Result<(WorkerReply, Vec<File>)> {
    let (started, mut awaited, mut next_progress) =
        (Instant::now(), None, Deadline::after(PROGRESS_INTERVAL));
    loop {
        let mib = match broker.ask(&request(awaited))? {
            (WorkerReply::Sealing { awaited: run, mib }, _) => {
                awaited = Some(run);
                mib
            }
            reply => return Ok(reply),
        };
        if deadline.time_left() <= TIME_TO_ANSWER {
            let message = format!(
                "The copy of the visible data was not ready in time, and has {mib} MiB so far. The query itself has not run."
            );
            return Err(Code::QueryTimeout
                .because(message)
                .hint("The copying goes on, so send the same call again.")
                .into());
        }
        if next_progress.has_passed() {
            on_progress(mib);
            next_progress = Deadline::after(PROGRESS_INTERVAL);
        }
        pause_after(started.elapsed());
    }
}
