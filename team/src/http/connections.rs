//! Limits the number of TCP connections to the HTTP process.
//!
//! A connection is *busy* while it serves a request whose token the monitor has accepted, and
//! *idle* at all other times. When there is no room for a new connection, the one that has been
//! idle for the longest is closed. Strangers can therefore not keep callers out by holding
//! connections open. A connection whose token is being checked goes only if no other is idle.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::authentication::AcceptedToken;

/// The most TCP connections that the HTTP process keeps open at once.
const MAX_HTTP_CONNECTIONS: u64 = 1024;
/// The descriptors that one connection can take: its own, and a socket to its caller's front.
const DESCRIPTORS_PER_CONNECTION: u64 = 2;
/// The descriptors that are kept for the process's own use, and for a connection that waits for
/// room.
const RESERVED_DESCRIPTORS: u64 = 16;
/// How often a new connection that finds every other one busy looks again for an idle one to evict.
const EVICTION_RETRY_INTERVAL: Duration = Duration::from_millis(10);

/// How soon a connection that is not busy is closed to make room. The first rank goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum EvictionRank {
    /// The connection has no request, or only part of one, or one that was refused.
    Idle,
    /// The connection has shown a token, and waits for the monitor's verdict.
    AwaitsVerdict,
}

/// A connection's place in the order of eviction: its rank, and when it got that rank, as a
/// sequence number.
type EvictionPlace = (EvictionRank, u64);

/// The HTTP process's record of its TCP connections: how many are open, and which of them are idle.
pub struct ConnectionTable {
    /// One permit for each further connection that there is room for.
    free_slots: Arc<Semaphore>,
    /// The eviction signal of each idle connection, by the connection's place. The first entry is
    /// for the connection that goes first.
    idle_connections: Mutex<BTreeMap<EvictionPlace, Arc<Notify>>>,
    /// The sequence number for the next connection that becomes idle. The numbers count up from 1.
    next_idle_sequence: AtomicU64,
}

/// The HTTP process's state for one client's TCP connection.
pub struct ClientConnection {
    /// The record of all connections, in which this one is listed while it is idle.
    table: Arc<ConnectionTable>,
    /// This connection's place among the idle ones, or `None` while it is busy.
    eviction_place: Mutex<Option<EvictionPlace>>,
    /// The signal that tells this connection's task to close the connection, to make room for
    /// another.
    eviction_signal: Arc<Notify>,
    /// The acceptance of the last request's token, with its socket to the front. It is kept for the
    /// next request only if the whole response has been read from that socket.
    last_accepted_token: Mutex<Option<AcceptedToken>>,
    /// This connection's permit from `free_slots`, which is given back when the connection ends.
    _slot: OwnedSemaphorePermit,
}

/// A guard that keeps a connection from being evicted while the connection serves a caller's
/// request.
pub struct BusyConnectionGuard(Arc<ClientConnection>);

impl ConnectionTable {
    /// Makes a table with room for as many connections as fit in the process's limit on open
    /// descriptors. Past that limit, no new connection could be accepted to take an idle one's place.
    pub fn within_descriptor_limit(limit: u64) -> Self {
        let fitting = limit.saturating_sub(RESERVED_DESCRIPTORS) / DESCRIPTORS_PER_CONNECTION;
        Self {
            free_slots: Arc::new(Semaphore::new(fitting.clamp(1, MAX_HTTP_CONNECTIONS) as usize)),
            idle_connections: Mutex::default(),
            next_idle_sequence: AtomicU64::new(1),
        }
    }

    /// Registers a new connection as idle. If there is no room, first evicts the connection that
    /// has been idle for the longest, or waits until there is one to evict.
    pub async fn add_connection(self: &Arc<Self>) -> Arc<ClientConnection> {
        loop {
            if self.free_slots.available_permits() == 0 {
                self.evict_longest_idle();
            }
            let acquiring = Arc::clone(&self.free_slots).acquire_owned();
            let acquired = timeout(EVICTION_RETRY_INTERVAL, acquiring).await;
            if let Ok(Ok(slot)) = acquired {
                let connection = ClientConnection {
                    table: Arc::clone(self),
                    eviction_place: Mutex::default(),
                    eviction_signal: Arc::default(),
                    last_accepted_token: Mutex::default(),
                    _slot: slot,
                };
                connection.queue_for_eviction(EvictionRank::Idle);
                return Arc::new(connection);
            }
        }
    }

    /// Tells the connection that has been idle for the longest to close, if any connection is idle.
    fn evict_longest_idle(&self) {
        let longest_idle = self.lock_idle_connections().pop_first();
        if let Some((_, eviction_signal)) = longest_idle {
            eviction_signal.notify_one();
        }
    }

    fn lock_idle_connections(&self) -> MutexGuard<'_, BTreeMap<EvictionPlace, Arc<Notify>>> {
        self.idle_connections.lock().expect("nothing panics while it is held")
    }
}

impl ClientConnection {
    /// Completes when this connection must be closed to make room for a new one.
    pub async fn wait_for_eviction(&self) {
        self.eviction_signal.notified().await;
    }

    /// Takes the acceptance of the token of this connection's last request, if that has been kept.
    pub fn take_accepted_token(&self) -> Option<AcceptedToken> {
        self.lock_last_accepted_token().take()
    }

    /// Keeps a token's acceptance, so that this connection's next request can reuse it.
    pub fn keep_accepted_token(&self, accepted: AcceptedToken) {
        *self.lock_last_accepted_token() = Some(accepted);
    }

    /// Protects this connection from eviction until the returned guard is dropped.
    pub fn mark_busy(self: &Arc<Self>) -> BusyConnectionGuard {
        self.remove_from_idle_list();
        BusyConnectionGuard(Arc::clone(self))
    }

    /// Puts this connection into the list of idle connections, as the last of its rank to go.
    pub fn queue_for_eviction(&self, rank: EvictionRank) {
        self.remove_from_idle_list();
        let place = (rank, self.table.next_idle_sequence.fetch_add(1, Relaxed));
        *self.lock_eviction_place() = Some(place);
        self.table.lock_idle_connections().insert(place, Arc::clone(&self.eviction_signal));
    }

    fn remove_from_idle_list(&self) {
        let place = self.lock_eviction_place().take();
        if let Some(place) = place {
            self.table.lock_idle_connections().remove(&place);
        }
    }

    fn lock_eviction_place(&self) -> MutexGuard<'_, Option<EvictionPlace>> {
        self.eviction_place.lock().expect("nothing panics while it is held")
    }

    fn lock_last_accepted_token(&self) -> MutexGuard<'_, Option<AcceptedToken>> {
        self.last_accepted_token.lock().expect("nothing panics while it is held")
    }
}

impl Drop for ClientConnection {
    fn drop(&mut self) {
        self.remove_from_idle_list();
    }
}

impl Drop for BusyConnectionGuard {
    fn drop(&mut self) {
        self.0.queue_for_eviction(EvictionRank::Idle);
    }
}
