//! Gives each call a worker to itself, and replaces workers that die, lie or overrun.

use std::{
    io,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use shop_sql_config::Limits;
use shop_sql_ipc::supervision::FIRST_SLOT;
use shop_sql_messages::{
    call::{Answer, Call, Request},
    failure::{Code, Failure},
};
use tokio::{
    sync::{Semaphore, SemaphorePermit, watch},
    time::{Instant, sleep, sleep_until, timeout_at},
};

use super::{
    reads::Reads,
    worker_link::{CallError, Copying, Sink, WorkerFault, WorkerLink},
};
use crate::{output::diagnostics, supervisor_link::SupervisorLink};

const FORK_RETRIES: usize = 10;
const MAX_WAITING: usize = 512;
const FIRST_BACK_OFF: Duration = Duration::from_millis(10);
const MAX_BACK_OFF: Duration = Duration::from_secs(1);

pub struct Pool {
    supervisor: Arc<SupervisorLink>,
    limits: Limits,
    /// A permit for each call that may run or wait.
    admitted: Semaphore,
    /// A permit for each entry of `free`, given out in order of arrival.
    turns: Semaphore,
    /// The last one is used next, so that a worker's cache and read-ahead rows serve the next page.
    free: Mutex<Vec<(u8, Option<WorkerLink>)>>,
    /// When each turn was withdrawn because no process could be started for it.
    resting: Mutex<Vec<Instant>>,
    pub host_is_behind: watch::Sender<bool>,
    pub copying: Copying,
    deaths_in_a_row: AtomicU32,
}

/// A slot in use. Unless the worker is put back, dropping this stops it.
struct Lease<'a> {
    pool: &'a Pool,
    slot: u8,
    idle_worker: Option<WorkerLink>,
    /// Its worker has served no call yet.
    is_new: bool,
}

impl Pool {
    pub fn new(supervisor: Arc<SupervisorLink>, limits: Limits) -> Self {
        Self {
            supervisor,
            limits,
            admitted: Semaphore::new(limits.workers + MAX_WAITING),
            turns: Semaphore::new(limits.workers),
            free: Mutex::new(
                (FIRST_SLOT..limits.workers as u8).rev().map(|slot| (slot, None)).collect(),
            ),
            resting: Mutex::default(),
            host_is_behind: watch::Sender::new(false),
            copying: Copying::default(),
            deaths_in_a_row: AtomicU32::new(0),
        }
    }

    pub async fn run(
        &self,
        call: Call,
        time: Duration,
        budget: usize,
    ) -> Result<Answer, CallError> {
        self.stream(call, time, budget, None, &Reads::default()).await
    }

    pub async fn stream(
        &self,
        request: impl Into<Request>,
        time: Duration,
        budget: usize,
        sink: Option<Sink<'_>>,
        reads: &Reads,
    ) -> Result<Answer, CallError> {
        let deadline = Instant::now() + time;
        let Ok(_admitted) = self.admitted.try_acquire() else {
            let failure =
                Code::ResourceLimit.because(format!("{MAX_WAITING} calls are already waiting."));
            return Err(failure.hint("Wait for their replies, then try again.").into());
        };
        let (_turn, mut lease) = self.lease(deadline, time).await?;
        let slot = lease.slot;
        let mut request = request.into();
        let mut is_retry = false;
        loop {
            let was_idle = lease.idle_worker.is_some() && !lease.is_new;
            let mut worker = match lease.idle_worker.take() {
                Some(worker) => worker,
                None => self.start_after_back_off(slot, deadline).await.map_err(not_started)?,
            };
            request.time_left_ms =
                deadline.saturating_duration_since(Instant::now()).as_millis() as u64;
            let misconduct = match worker.exchange(&request, deadline, budget, sink, reads).await {
                Ok(reply) => {
                    self.deaths_in_a_row.store(0, Relaxed);
                    lease.idle_worker = Some(worker);
                    return reply;
                }
                Err(WorkerFault::AfterAnswering(answer)) => return Ok(answer),
                Err(WorkerFault::Unwanted(failure)) => return Err(failure.into()),
                Err(WorkerFault::Overran) => return Err(timed_out(time).into()),
                Err(WorkerFault::OutOfMemory) => {
                    return Err(shop_sql_messages::failure::Failure::past_memory(
                        self.limits.memory_bytes(),
                        self.limits.inherited_memory.map(|limit| limit.is_address_space),
                    )
                    .into());
                }
                // It died while it was idle, which is not this call's doing.
                Err(WorkerFault::NotListening) if was_idle => continue,
                Err(WorkerFault::NotListening | WorkerFault::Died) => None,
                Err(WorkerFault::Misbehaved(cause)) => Some(cause),
            };
            self.deaths_in_a_row.fetch_add(1, Relaxed);
            let message = match misconduct {
                Some(cause) => cause,
                // A second one would repeat what has been written.
                None if sink.is_some() => "The worker died.".into(),
                None if is_retry => {
                    "The worker died, and so did a second one on the same call.".into()
                }
                None => {
                    is_retry = true;
                    continue;
                }
            };
            diagnostics::note(&message);
            return Err(Code::WorkerFailed.because(message).into());
        }
    }

    /// Waits for a slot, and for a worker in it.
    async fn lease(
        &self,
        deadline: Instant,
        time: Duration,
    ) -> Result<(SemaphorePermit<'_>, Lease<'_>), Failure> {
        loop {
            self.wake_resting_slots();
            let turn = async {
                let turn = self.turns.acquire().await.expect("it is never closed");
                let _ = self.host_is_behind.subscribe().wait_for(|&is_behind| !is_behind).await;
                turn
            };
            let Ok(turn) = timeout_at(deadline, turn).await else {
                let message = format!(
                    "The call waited {} ms for a worker, and did not run.",
                    time.as_millis()
                );
                return Err(Code::QueryTimeout
                    .because(message)
                    .hint("Send fewer slow queries at once."));
            };
            let (slot, idle_worker) = self.free().pop().expect("a turn stands for a free slot");
            let mut lease = Lease { pool: self, slot, is_new: idle_worker.is_none(), idle_worker };
            if lease.idle_worker.is_some() {
                return Ok((turn, lease));
            }
            match self.start_after_back_off(slot, deadline).await {
                Ok(worker) => {
                    lease.idle_worker = Some(worker);
                    return Ok((turn, lease));
                }
                // The system allows no more processes, so this call waits for one of those that there are.
                Err(cause)
                    if cause.raw_os_error() == Some(libc::EAGAIN)
                        && self.resting().len() + 1 < self.limits.workers =>
                {
                    self.resting().push(Instant::now());
                    turn.forget();
                }
                Err(cause) => return Err(not_started(cause)),
            }
        }
    }

    fn wake_resting_slots(&self) {
        let rested = self.resting().extract_if(.., |since| since.elapsed() > MAX_BACK_OFF).count();
        self.turns.add_permits(rested);
    }

    fn resting(&self) -> MutexGuard<'_, Vec<Instant>> {
        self.resting.lock().expect("nothing panics while it is held")
    }

    async fn start_after_back_off(&self, slot: u8, deadline: Instant) -> io::Result<WorkerLink> {
        if let Some(doublings) = self.deaths_in_a_row.load(Relaxed).checked_sub(2) {
            let pause =
                FIRST_BACK_OFF.saturating_mul(2u32.saturating_pow(doublings)).min(MAX_BACK_OFF);
            // Leaves the new worker time to answer, or a short timeout would never let the back-off end.
            let now = Instant::now();
            sleep_until(now + pause.min(deadline.saturating_duration_since(now) / 4)).await;
        }
        let mut started = self.start_worker(slot);
        // A worker that was just killed counts as a process until it has been collected.
        for _ in 0..FORK_RETRIES {
            if started.as_ref().is_err_and(|cause| cause.raw_os_error() == Some(libc::EAGAIN)) {
                sleep(FIRST_BACK_OFF).await;
                started = self.start_worker(slot);
            }
        }
        self.deaths_in_a_row.fetch_add(started.is_err().into(), Relaxed);
        started
    }

    fn start_worker(&self, slot: u8) -> io::Result<WorkerLink> {
        let [requests, replies] = self.supervisor.start_worker(slot)?;
        let mut worker = WorkerLink::new(requests, replies)?;
        worker.copying = Arc::clone(&self.copying);
        Ok(worker)
    }

    fn free(&self) -> MutexGuard<'_, Vec<(u8, Option<WorkerLink>)>> {
        self.free.lock().expect("nothing panics while it is held")
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        match self.idle_worker.take() {
            Some(worker) => self.pool.free().push((self.slot, Some(worker))),
            None => {
                self.pool.supervisor.stop_worker(self.slot);
                self.pool.free().insert(0, (self.slot, None));
            }
        }
    }
}

fn not_started(cause: io::Error) -> Failure {
    Code::WorkerFailed.because(format!("No worker could be started: {cause}."))
}

fn timed_out(time: Duration) -> Failure {
    Code::QueryTimeout.because(format!("The call did not finish within {} ms, and was stopped.", time.as_millis())).hint(
        "Check that every join has a condition and every recursion an end. Filter on indexed columns or aggregate \
         earlier; explain_query shows which tables are scanned.",
    )
}
