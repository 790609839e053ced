//! Bounds the connections. When there is no room, the one that has gone longest without an admitted request is closed,
//! so strangers cannot keep callers out.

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

use super::admissions::Admitted;

const MAX_CONNECTIONS: usize = 1024;
/// While every connection is busy, this often another look is taken for one that is not.
const RETRY: Duration = Duration::from_millis(10);

pub struct Connections {
    places: Arc<Semaphore>,
    /// By ticket, so the first has been idle the longest.
    idle: Mutex<BTreeMap<u64, Arc<Notify>>>,
    tickets: AtomicU64,
}

pub struct Connection {
    all: Arc<Connections>,
    ticket: AtomicU64,
    eviction: Arc<Notify>,
    /// The last request's socket to its front, kept for the next request if the whole reply was read from it.
    admitted: Mutex<Option<Admitted>>,
    _place: OwnedSemaphorePermit,
}

/// While it lives, its connection is not evicted.
pub struct Busy(Arc<Connection>);

impl Default for Connections {
    fn default() -> Self {
        Self {
            places: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            idle: Mutex::default(),
            tickets: 0.into(),
        }
    }
}

impl Connections {
    pub async fn make_room(self: &Arc<Self>) -> Arc<Connection> {
        loop {
            if self.places.available_permits() == 0 {
                self.idle().pop_first().into_iter().for_each(|(_, eviction)| eviction.notify_one());
            }
            if let Ok(Ok(place)) = timeout(RETRY, Arc::clone(&self.places).acquire_owned()).await {
                let connection = Connection {
                    all: Arc::clone(self),
                    ticket: 0.into(),
                    eviction: Arc::default(),
                    admitted: Mutex::default(),
                    _place: place,
                };
                connection.rest();
                return Arc::new(connection);
            }
        }
    }

    fn idle(&self) -> MutexGuard<'_, BTreeMap<u64, Arc<Notify>>> {
        self.idle.lock().expect("nothing panics while it is held")
    }
}

impl Connection {
    pub async fn evicted(&self) {
        self.eviction.notified().await;
    }

    pub fn replace_admitted(&self, new: Option<Admitted>) -> Option<Admitted> {
        std::mem::replace(&mut self.admitted.lock().expect("nothing panics while it is held"), new)
    }

    pub fn busy(self: &Arc<Self>) -> Busy {
        self.leave_the_idle();
        Busy(Arc::clone(self))
    }

    fn rest(&self) {
        self.leave_the_idle();
        self.ticket.store(self.all.tickets.fetch_add(1, Relaxed) + 1, Relaxed);
        self.all.idle().insert(self.ticket.load(Relaxed), Arc::clone(&self.eviction));
    }

    fn leave_the_idle(&self) {
        self.all.idle().remove(&self.ticket.load(Relaxed));
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.leave_the_idle();
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.rest();
    }
}
