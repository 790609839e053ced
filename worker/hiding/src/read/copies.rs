//! A sealed worker's side of sealing: waits for a current copy, and keeps it open between calls.

use std::{
    fs::File,
    rc::Rc,
    time::{Duration, Instant},
};

use shop_sql_engine::{
    allowance::Deadline,
    error::Result,
    storage::{Broker, Files, pause_after, unexpected},
};
use shop_sql_wire::{
    failure::Code,
    supervision::{Generation, SealedCopy, WorkerReply, WorkerRequest},
};

use crate::{agent::AgentView, rules::Rules};

/// Short of the call's deadline, so that the error says what was waited for.
const TIME_TO_ANSWER: Duration = Duration::from_millis(50);

pub struct OpenCopy {
    pub about: SealedCopy,
    pub file: Rc<File>,
    pub agent: AgentView,
}

/// `held`, if it is still current, or else its successor.
pub fn current(
    mut held: Option<OpenCopy>,
    broker: &Broker,
    rules: &Rules,
    deadline: Deadline,
) -> Result<OpenCopy> {
    let reply = wait(broker, deadline, |awaited| {
        // It is out of date, so its memory need not wait for the new one.
        held.take_if(|_| awaited.is_some());
        WorkerRequest::Copy { awaited, held: held.as_ref().map(|copy| copy.about.generation) }
    })?;
    match (reply, held) {
        ((WorkerReply::Copy(about), Some(file)), _) => {
            let file = Rc::new(file);
            let agent = AgentView::on_checked(rules, &Files::sealed_copy(Rc::clone(&file))?, &[])?;
            Ok(OpenCopy { about, file, agent })
        }
        ((WorkerReply::Copy(about), None), Some(held)) if about == held.about => Ok(held),
        ((other, _), _) => Err(unexpected(other)),
    }
}

/// Succeeds as soon as a sealer has found that the policy fits.
pub fn check_fit(broker: &Broker, deadline: Deadline) -> Result<()> {
    match wait(broker, deadline, |_| WorkerRequest::Fit)? {
        (WorkerReply::Fits, _) => Ok(()),
        (other, _) => Err(unexpected(other)),
    }
}

pub fn is_newest(copy: &OpenCopy, broker: &Broker) -> bool {
    let newest = WorkerReply::NewestCopy(Some(copy.about.generation));
    broker.ask(&WorkerRequest::NewestCopy).is_ok_and(|(reply, _)| reply == newest)
}

/// Asks again and again, so that the supervisor has no request to remember.
fn wait(
    broker: &Broker,
    deadline: Deadline,
    mut request: impl FnMut(Option<Generation>) -> WorkerRequest,
) -> Result<(WorkerReply, Option<File>)> {
    let started = Instant::now();
    let mut awaited = None;
    loop {
        match broker.ask(&request(awaited))? {
            (WorkerReply::Sealing(generation), _) => awaited = Some(generation),
            reply => return Ok(reply),
        }
        if deadline.time_left() <= TIME_TO_ANSWER {
            let failure = Code::QueryTimeout
                .because("The copy of the visible data was not ready in time. The query itself has not run.")
                .hint("The copying goes on, so send the same call again.");
            return Err(failure.into());
        }
        pause_after(started.elapsed());
    }
}
