//! Asks the monitor whose bearer token a request carries, and limits each caller's open requests.

use std::{
    collections::HashMap,
    os::fd::OwnedFd,
    sync::{
        Arc, Mutex, MutexGuard, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use sha2::{Digest, Sha256};
use shop_sql_ipc::team::{
    CallerRefusal, HttpRejection, HttpToMonitor, MAX_MONITOR_MESSAGE_BYTES, MonitorToHttp,
    TOKEN_LEASE_DURATION, TokenVerdict,
};
use tokio::sync::oneshot;

use crate::{link::AsyncSocket, request_socket::RequestSocket};

/// The most HTTP requests that one caller may have in progress at once.
pub const MAX_OPEN_REQUESTS_PER_CALLER: usize = 64;

/// The HTTP process's side of its channel to the monitor, through which it has tokens checked.
pub struct Authenticator {
    /// The channel to the monitor.
    monitor_socket: AsyncSocket,
    /// The id for the next `CheckToken` request to the monitor. The ids count up from 0.
    next_request_id: AtomicU64,
    /// The lowest request id whose verdict may still be reused. A reload of the team file has ended
    /// the lease of every verdict with a lower id.
    first_leased_request_id: AtomicU64,
    /// For each `CheckToken` request that has no verdict yet, the channel to the task that waits
    /// for it.
    pending_checks: Mutex<HashMap<u64, oneshot::Sender<VerdictWithSocket>>>,
    /// A reference count for each caller, by the caller's id. Each of the caller's open requests
    /// holds one strong reference.
    open_request_counts: Mutex<HashMap<u32, Weak<()>>>,
    /// A reference count to which each verdict adds one, until its task has taken it.
    verdicts_in_transit: Arc<()>,
}

/// The monitor's verdict on a token, and the socket to the caller's front if one was attached.
struct VerdictWithSocket {
    verdict: TokenVerdict,
    front_socket: Option<OwnedFd>,
    _in_transit: Arc<()>,
}

/// The monitor's acceptance of one bearer token, with a socket to the front of that token's caller.
pub struct AcceptedToken {
    /// The socket on which the caller's front takes requests.
    pub front_socket: RequestSocket,
    /// The number by which the monitor identifies the token's caller.
    caller_id: u32,
    /// The id of the `CheckToken` request that the monitor answered with this acceptance.
    request_id: u64,
    /// The SHA-256 hash of the token. Later tokens are compared with the hash, so that the time
    /// which a comparison takes tells nothing about the token.
    token_hash: [u8; 32],
    /// The time until which further requests with the same token may reuse this acceptance.
    lease_end: Instant,
}

/// A guard that counts as one of a caller's open HTTP requests for as long as the guard lives.
pub struct OpenRequestPermit(#[expect(dead_code, reason = "it is only counted")] Arc<()>);

/// A guard for a token that the monitor has been asked about. If the guard is dropped before the
/// verdict has arrived, it tells the monitor to take the token out of its queue.
struct CancelCheckOnDrop<'a> {
    authenticator: &'a Authenticator,
    request_id: u64,
}

fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics while it is held")
}

/// Makes the refusal for a request that could not reach the monitor or the caller's front.
fn refusal_for_broken_socket() -> CallerRefusal {
    CallerRefusal::unavailable("The request could not be passed on.")
}

impl Authenticator {
    /// Wraps the channel to the monitor, with no token pending and no request open.
    pub fn new(monitor: AsyncSocket) -> Self {
        Self {
            monitor_socket: monitor,
            next_request_id: AtomicU64::new(0),
            first_leased_request_id: AtomicU64::new(0),
            pending_checks: Mutex::default(),
            open_request_counts: Mutex::default(),
            verdicts_in_transit: Arc::default(),
        }
    }

    /// Reads the monitor's messages, and passes each verdict to the task that waits for it. Returns
    /// when the monitor closes its channel.
    pub async fn receive_monitor_messages(&self) {
        let mut buffer = vec![0; MAX_MONITOR_MESSAGE_BYTES];
        loop {
            let received = self.monitor_socket.receive_from_monitor(&mut buffer).await;
            let Some((message, mut attached)) = received else { return };
            match message {
                MonitorToHttp::EndLeases => self.end_leases(),
                MonitorToHttp::ListBusyCallers => self.list_busy_callers().await,
                MonitorToHttp::Verdict(verdict) => {
                    let waiting_task = lock_mutex(&self.pending_checks).remove(&verdict.request_id);
                    if let Some(waiting_task) = waiting_task {
                        let _ = waiting_task.send(VerdictWithSocket {
                            verdict,
                            front_socket: attached.pop(),
                            _in_transit: Arc::clone(&self.verdicts_in_transit),
                        });
                    }
                }
            }
        }
    }

    /// Makes every later request show its token to the monitor again.
    fn end_leases(&self) {
        self.first_leased_request_id.store(self.next_request_id.load(Relaxed), Relaxed);
    }

    /// Tells the monitor which callers have open requests.
    async fn list_busy_callers(&self) {
        self.end_leases();
        // A request is counted only once its task has taken its verdict.
        while Arc::strong_count(&self.verdicts_in_transit) > 1 {
            tokio::task::yield_now().await;
        }
        let caller_ids = lock_mutex(&self.open_request_counts)
            .iter()
            .filter(|(_, count)| count.strong_count() > 0)
            .map(|(&caller_id, _)| caller_id)
            .collect();
        let _ = self.monitor_socket.send_frame(&HttpToMonitor::BusyCallers(caller_ids)).await;
    }

    /// Returns a socket to the front of the caller whose `token` this is, or the monitor's refusal.
    ///
    /// `previous` is the acceptance that served the connection's last request. It is reused if it
    /// is for the same token, its lease has not ended, and its front is still there. A reload that
    /// revokes a token ends that token's front.
    pub async fn authenticate(
        &self,
        token: &str,
        previous: Option<AcceptedToken>,
    ) -> Result<AcceptedToken, CallerRefusal> {
        let token_hash: [u8; 32] = Sha256::digest(token).into();
        let asked_at = Instant::now();
        if let Some(previous) = previous
            && previous.token_hash == token_hash
            && asked_at < previous.lease_end
            && previous.request_id >= self.first_leased_request_id.load(Relaxed)
        {
            let front_is_ready = previous.front_socket.probe_is_open_and_idle();
            if front_is_ready {
                return Ok(previous);
            }
        }

        let VerdictWithSocket { verdict, front_socket, .. } = self.ask_monitor(token).await?;
        let caller_id = verdict.caller_id?;
        let front_socket = front_socket.ok_or_else(refusal_for_broken_socket)?;
        let front_socket =
            RequestSocket::new(front_socket).map_err(|_| refusal_for_broken_socket())?;
        let lease_end = if verdict.is_leased { asked_at + TOKEN_LEASE_DURATION } else { asked_at };
        Ok(AcceptedToken {
            front_socket,
            caller_id,
            request_id: verdict.request_id,
            token_hash,
            lease_end,
        })
    }

    /// Sends a token to the monitor, and waits for the monitor's verdict on it.
    async fn ask_monitor(&self, token: &str) -> Result<VerdictWithSocket, CallerRefusal> {
        let request_id = self.next_request_id.fetch_add(1, Relaxed);
        let (verdict_sender, verdict_receiver) = oneshot::channel();
        lock_mutex(&self.pending_checks).insert(request_id, verdict_sender);
        let _cancel_guard = CancelCheckOnDrop { authenticator: self, request_id };
        let request = HttpToMonitor::CheckToken { request_id, token: token.into() };
        self.monitor_socket.send_frame(&request).await.map_err(|_| refusal_for_broken_socket())?;
        verdict_receiver.await.map_err(|_| refusal_for_broken_socket())
    }

    /// Counts one more open request for the caller of an accepted token. Returns `None` if the
    /// caller has `MAX_OPEN_REQUESTS_PER_CALLER` open already.
    pub fn try_open_request(&self, accepted: &AcceptedToken) -> Option<OpenRequestPermit> {
        let mut counts = lock_mutex(&self.open_request_counts);
        counts.retain(|_, count| count.strong_count() > 0);
        let reference = counts.get(&accepted.caller_id).and_then(Weak::upgrade).unwrap_or_default();
        counts.insert(accepted.caller_id, Arc::downgrade(&reference));
        if Arc::strong_count(&reference) > MAX_OPEN_REQUESTS_PER_CALLER {
            return None;
        }
        Some(OpenRequestPermit(reference))
    }

    /// Tells the monitor, for the audit log, that the HTTP process has rejected a request by
    /// itself.
    pub async fn log_rejection(&self, rejection: HttpRejection) {
        let _ = self.monitor_socket.send_frame(&HttpToMonitor::LogRejection(rejection)).await;
    }
}

impl Drop for CancelCheckOnDrop<'_> {
    fn drop(&mut self) {
        let Self { authenticator, request_id } = *self;
        let unanswered_check = lock_mutex(&authenticator.pending_checks).remove(&request_id);
        if unanswered_check.is_some() {
            authenticator
                .monitor_socket
                .send_frame_or_drop(&HttpToMonitor::CancelCheck { request_id });
        }
    }
}
