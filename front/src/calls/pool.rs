//! The pool of worker processes. It gives each call a worker to itself, and replaces a worker that
//! dies, breaks the protocol or passes its time limit.

use std::{
    io,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use shop_sql_config::PolicyLimits;
use shop_sql_ipc::supervision::FIRST_WORKER_SLOT;
use shop_sql_messages::{
    call::{CallAnswer, CallRequest, WorkerCall},
    failure::{CallFailure, FailureCode},
};
use tokio::{
    sync::{Semaphore, SemaphorePermit, watch},
    time::{Instant, sleep, sleep_until, timeout_at},
};

use super::{
    worker_link::{CallError, CallSettings, WorkerFault, WorkerLink},
    worker_progress::WorkerProgress,
};
use crate::{output::diagnostics, supervisor_link::SupervisorLink};

/// The most calls that may wait for a worker at once. A further call is refused.
const MAX_WAITING_CALLS: usize = 512;
/// How many more times the start of a worker is tried when the system allows no more processes.
const MAX_FORK_RETRIES: usize = 10;
/// The pause before the start of a worker is tried again when the system allows no more processes.
const FORK_RETRY_PAUSE: Duration = Duration::from_millis(10);
/// How long a slot stays out of use after the system has refused to create its worker process.
const SLOT_SUSPENSION_TIME: Duration = Duration::from_secs(1);
/// After this many worker failures in a row, the pool pauses before it starts the next worker.
const FAILURES_BEFORE_BACK_OFF: u32 = 2;
/// The first pause before a worker is started after repeated failures. Each further failure doubles
/// the pause.
const FIRST_RESTART_BACK_OFF: Duration = Duration::from_millis(10);
/// The longest pause before a worker is started after repeated failures.
const MAX_RESTART_BACK_OFF: Duration = Duration::from_secs(1);
/// The hint for a call that ran out of time, and had spent most of that time before it could run.
const LONG_WAIT_HINT: &str =
    "Most of that time went in waiting for a worker. Send fewer slow queries at once.";
/// How long after a query's time-out a new worker may take to name the likely cause.
const TIMEOUT_HINT_TIME_LIMIT: Duration = Duration::from_millis(250);

/// The worker processes of one front, and the queue of calls that wait for one.
pub struct WorkerPool {
    supervisor: Arc<SupervisorLink>,
    limits: PolicyLimits,
    /// Bounds the number of calls in the pool. Each call holds one permit while it waits or runs.
    call_permits: Semaphore,
    /// Holds one permit for each free slot that is not suspended. Calls get the permits in order of
    /// arrival.
    slot_permits: Semaphore,
    /// The slots that no call is using. The last one is used next, so that the next page of a query
    /// goes to the worker that has its cache and its read-ahead rows.
    free_slots: Mutex<Vec<FreeWorkerSlot>>,
    /// One time for each slot that is out of use because the system refused to create its worker
    /// process: the time of that refusal.
    slot_suspension_times: Mutex<Vec<Instant>>,
    /// True while the host has too many unread replies. No waiting call gets a worker meanwhile.
    pub host_has_reply_backlog: watch::Sender<bool>,
    /// The workers' latest reports of their progress.
    pub progress: Arc<WorkerProgress>,
    /// How many workers have died, broken the protocol or failed to start since a worker last
    /// replied normally.
    consecutive_worker_failures: AtomicU32,
}

/// A place in the pool of workers that no call is using.
struct FreeWorkerSlot {
    slot_number: u8,
    /// The slot's idle worker, or `None` if no worker is running in the slot.
    worker: Option<WorkerLink>,
}

/// One call's exclusive use of a slot in the pool of workers. Dropping the lease frees the slot,
/// and stops the slot's worker unless that has been put back into the lease.
struct WorkerSlotLease<'a> {
    pool: &'a WorkerPool,
    slot_number: u8,
    /// The slot's worker while it is not serving a request.
    idle_worker: Option<WorkerLink>,
    /// Whether the slot's worker was started for an earlier call, and so may have died while idle.
    has_reused_worker: bool,
}

impl WorkerPool {
    /// Makes a pool with `limits.workers` slots, and no running worker.
    pub fn new(supervisor: Arc<SupervisorLink>, limits: PolicyLimits) -> Self {
        let free_slots = (FIRST_WORKER_SLOT..limits.workers as u8)
            .rev()
            .map(|slot_number| FreeWorkerSlot { slot_number, worker: None })
            .collect();
        Self {
            supervisor,
            limits,
            call_permits: Semaphore::new(limits.workers + MAX_WAITING_CALLS),
            slot_permits: Semaphore::new(limits.workers),
            free_slots: Mutex::new(free_slots),
            slot_suspension_times: Mutex::default(),
            host_has_reply_backlog: watch::Sender::new(false),
            progress: Arc::default(),
            consecutive_worker_failures: AtomicU32::new(0),
        }
    }

    /// Waits for a free worker and has it answer `request`, all within the call's time limit. If
    /// the worker dies, the request is tried once more on a new worker.
    pub async fn run_call(
        &self,
        mut request: CallRequest,
        settings: &CallSettings<'_>,
    ) -> Result<CallAnswer, CallError> {
        let time_limit = settings.time_limit;
        let deadline = Instant::now() + time_limit;
        let _call_permit = self.call_permits.try_acquire().map_err(|_| queue_full_failure())?;
        // The lease is dropped before the permit, so the slot is free before another call gets the
        // permit.
        let (_slot_permit, mut lease) = self.lease_slot(deadline, time_limit).await?;

        let mut is_second_try = false;
        loop {
            let may_have_died_while_idle = lease.has_reused_worker;
            lease.has_reused_worker = false;
            let mut worker = match lease.idle_worker.take() {
                Some(worker) => worker,
                None => self
                    .start_worker_with_back_off(lease.slot_number, deadline)
                    .await
                    .map_err(worker_not_started_failure)?,
            };
            let time_left = deadline.saturating_duration_since(Instant::now());
            request.time_left_ms = time_left.as_millis() as u64;

            let fault =
                match worker.send_request_and_await_reply(&request, deadline, settings).await {
                    Ok(reply) => {
                        self.consecutive_worker_failures.store(0, Relaxed);
                        lease.idle_worker = Some(worker);
                        return reply;
                    }
                    Err(fault) => fault,
                };
            match fault {
                WorkerFault::AfterProvisionalAnswer(answer) => return Ok(answer),
                WorkerFault::OutputRejected(failure) => return Err(failure.into()),
                WorkerFault::TimedOut => {
                    drop(worker);
                    let mut failure = call_timeout_failure(time_limit);
                    if time_left < time_limit / 2 {
                        failure.hint = Some(LONG_WAIT_HINT.into());
                    } else if let Some(hint) = self.ask_for_timeout_hint(&mut lease, request).await
                    {
                        failure.hint = Some(hint);
                    }
                    return Err(failure.into());
                }
                WorkerFault::OutOfMemory => {
                    let limit_met = self.limits.memory_limit_in_force();
                    return Err(
                        CallFailure::out_of_memory(self.limits.memory_bytes(), limit_met).into()
                    );
                }
                WorkerFault::Misbehaved(message) => {
                    self.count_worker_failure();
                    return Err(report_worker_failure(message));
                }
                // This call did not kill a worker that died while idle, so the call keeps both of
                // its tries.
                WorkerFault::DeadBeforeRequest if may_have_died_while_idle => {}
                WorkerFault::DeadBeforeRequest | WorkerFault::Died => {
                    self.count_worker_failure();
                    // A second worker would repeat the output that the first one has streamed.
                    if settings.output_sink.is_some() {
                        return Err(report_worker_failure("The worker died.".into()));
                    }
                    if is_second_try {
                        let message = "The worker died, and so did a second one on the same call.";
                        return Err(report_worker_failure(message.into()));
                    }
                    is_second_try = true;
                }
            }
        }
    }

    /// Replaces a worker that has run out of time on the agent's SQL, and asks the new worker for
    /// the likely cause. Asking only now means that a query which ends in time pays nothing.
    async fn ask_for_timeout_hint(
        &self,
        lease: &mut WorkerSlotLease<'_>,
        mut request: CallRequest,
    ) -> Option<String> {
        if !matches!(request.call, WorkerCall::Query { .. } | WorkerCall::AllRows { .. }) {
            return None;
        }
        self.supervisor.stop_worker(lease.slot_number);
        let mut worker = self.start_worker(lease.slot_number).ok()?;
        request.has_timed_out = true;
        request.time_left_ms = TIMEOUT_HINT_TIME_LIMIT.as_millis() as u64;
        let deadline = Instant::now() + TIMEOUT_HINT_TIME_LIMIT;
        let settings = CallSettings {
            max_answer_bytes: self.limits.max_reply_bytes,
            ..CallSettings::unlogged(TIMEOUT_HINT_TIME_LIMIT)
        };
        let reply =
            worker.send_request_and_await_reply(&request, deadline, &settings).await.ok()?;
        lease.idle_worker = Some(worker);
        match reply {
            Err(CallError::Failed(failure)) if failure.code == FailureCode::QueryTimeout => {
                failure.hint
            }
            _ => None,
        }
    }

    /// Waits until a slot is free, and starts a worker in it if it has none. The returned permit
    /// must be kept as long as the lease.
    async fn lease_slot(
        &self,
        deadline: Instant,
        time_limit: Duration,
    ) -> Result<(SemaphorePermit<'_>, WorkerSlotLease<'_>), CallFailure> {
        loop {
            self.resume_suspended_slots();
            let permit = timeout_at(deadline, self.wait_for_slot_permit())
                .await
                .map_err(|_| queue_timeout_failure(time_limit))?;
            let slot = self.lock_free_slots().pop().expect("a permit stands for a free slot");
            let mut lease = WorkerSlotLease {
                pool: self,
                slot_number: slot.slot_number,
                has_reused_worker: slot.worker.is_some(),
                idle_worker: slot.worker,
            };
            if lease.has_reused_worker {
                return Ok((permit, lease));
            }
            match self.start_worker_with_back_off(lease.slot_number, deadline).await {
                Ok(worker) => {
                    lease.idle_worker = Some(worker);
                    return Ok((permit, lease));
                }
                // The system allows no more processes. So one slot is taken out of use, and this
                // call waits for a worker that is already running.
                Err(cause) if is_process_limit_error(&cause) && self.can_suspend_a_slot() => {
                    self.lock_suspension_times().push(Instant::now());
                    permit.forget();
                }
                Err(cause) => return Err(worker_not_started_failure(cause)),
            }
        }
    }

    /// Waits until a slot is free and the host is keeping up with its replies.
    async fn wait_for_slot_permit(&self) -> SemaphorePermit<'_> {
        let permit = self.slot_permits.acquire().await.expect("it is never closed");
        let mut has_backlog = self.host_has_reply_backlog.subscribe();
        let _ = has_backlog.wait_for(|&has_backlog| !has_backlog).await;
        permit
    }

    /// Whether the pool would still have a slot in use if one more slot were taken out of use.
    fn can_suspend_a_slot(&self) -> bool {
        self.lock_suspension_times().len() + 1 < self.limits.workers
    }

    /// Puts back into use each slot that has been out of use for `SLOT_SUSPENSION_TIME`.
    fn resume_suspended_slots(&self) {
        let mut suspension_times = self.lock_suspension_times();
        let suspended_before = suspension_times.len();
        suspension_times.retain(|since| since.elapsed() <= SLOT_SUSPENSION_TIME);
        self.slot_permits.add_permits(suspended_before - suspension_times.len());
    }

    /// Starts a worker in a slot. Pauses first if workers keep failing, and tries again if the
    /// system allows no more processes.
    async fn start_worker_with_back_off(
        &self,
        slot_number: u8,
        deadline: Instant,
    ) -> io::Result<WorkerLink> {
        self.pause_after_repeated_failures(deadline).await;
        let mut started = self.start_worker(slot_number);
        // A worker that was just killed counts against the limit on processes until the supervisor
        // has reaped it.
        for _ in 0..MAX_FORK_RETRIES {
            if !started.as_ref().is_err_and(is_process_limit_error) {
                break;
            }
            sleep(FORK_RETRY_PAUSE).await;
            started = self.start_worker(slot_number);
        }
        if started.is_err() {
            self.count_worker_failure();
        }
        started
    }

    /// Sleeps if several workers in a row have failed, twice as long for each further failure.
    async fn pause_after_repeated_failures(&self, deadline: Instant) {
        let failures = self.consecutive_worker_failures.load(Relaxed);
        if failures < FAILURES_BEFORE_BACK_OFF {
            return;
        }
        let factor = 2u32.saturating_pow(failures - FAILURES_BEFORE_BACK_OFF);
        let back_off = FIRST_RESTART_BACK_OFF.saturating_mul(factor).min(MAX_RESTART_BACK_OFF);
        // The pause takes at most a quarter of the call's remaining time. Otherwise a short timeout
        // would leave the new worker no time to answer, and the back-off would never end.
        let now = Instant::now();
        let longest_pause = deadline.saturating_duration_since(now) / 4;
        sleep_until(now + back_off.min(longest_pause)).await;
    }

    /// Asks the supervisor to start a worker in a slot, and returns the pipes to that worker.
    fn start_worker(&self, slot_number: u8) -> io::Result<WorkerLink> {
        let [requests, replies] = self.supervisor.start_worker(slot_number)?;
        WorkerLink::new(requests, replies, Arc::clone(&self.progress))
    }

    fn count_worker_failure(&self) {
        self.consecutive_worker_failures.fetch_add(1, Relaxed);
    }

    fn lock_free_slots(&self) -> MutexGuard<'_, Vec<FreeWorkerSlot>> {
        self.free_slots.lock().expect("nothing panics while it is held")
    }

    fn lock_suspension_times(&self) -> MutexGuard<'_, Vec<Instant>> {
        self.slot_suspension_times.lock().expect("nothing panics while it is held")
    }
}

impl Drop for WorkerSlotLease<'_> {
    fn drop(&mut self) {
        let slot =
            FreeWorkerSlot { slot_number: self.slot_number, worker: self.idle_worker.take() };
        if slot.worker.is_some() {
            self.pool.lock_free_slots().push(slot);
        } else {
            self.pool.supervisor.stop_worker(self.slot_number);
            // The empty slot goes to the far end of the list, so that the slots with a running
            // worker are used first.
            self.pool.lock_free_slots().insert(0, slot);
        }
    }
}

/// Whether `fork` failed because the system allows no more processes.
fn is_process_limit_error(cause: &io::Error) -> bool {
    cause.raw_os_error() == Some(libc::EAGAIN)
}

/// Tells the operator on stderr that a worker failed, and returns the same message as the call's
/// error.
fn report_worker_failure(message: String) -> CallError {
    diagnostics::print_message_without_blocking(&message);
    FailureCode::WorkerFailed.with_message(message).into()
}

/// Returns the failure of a call for which no worker process could be started.
fn worker_not_started_failure(cause: io::Error) -> CallFailure {
    FailureCode::WorkerFailed.with_message(format!("No worker could be started: {cause}."))
}

/// Returns the failure of a call that is refused because too many calls are waiting for a worker.
fn queue_full_failure() -> CallFailure {
    FailureCode::ResourceLimit
        .with_message(format!("{MAX_WAITING_CALLS} calls are already waiting."))
        .with_hint("Wait for their replies, then try again.")
}

/// Returns the failure of a call that spent its whole time limit waiting for a worker.
fn queue_timeout_failure(time_limit: Duration) -> CallFailure {
    let ms = time_limit.as_millis();
    FailureCode::QueryTimeout
        .with_message(format!("The call waited {ms} ms for a worker, and did not run."))
        .with_hint("Send fewer slow queries at once.")
}

/// Returns the failure of a call whose worker was stopped at the call's time limit.
fn call_timeout_failure(time_limit: Duration) -> CallFailure {
    let ms = time_limit.as_millis();
    let hint = "Check that every join has a condition and every recursion an end. Filter or \
        aggregate earlier.";
    FailureCode::QueryTimeout
        .with_message(format!("The call did not finish within {ms} ms, and was stopped."))
        .with_hint(hint)
}
