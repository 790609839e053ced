//! Shows tokens to the monitor, and keeps each caller to their share of open requests.

use std::{
    collections::HashMap,
    os::fd::OwnedFd,
    sync::{
        Arc, Mutex, MutexGuard, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use shop_sql_monitor::{
    TokenHash, hash_of,
    messages::{Fault, FromHttp, Grounds, LEASE, MAX_MESSAGE_BYTES, Refusal, ToHttp, Verdict},
};
use tokio::sync::oneshot;

use crate::link::Link;

pub const MAX_OPEN_PER_CALLER: usize = 64;

type Asker = oneshot::Sender<(Verdict, Option<OwnedFd>)>;

pub struct Admissions {
    monitor: Link,
    numbers: AtomicU64,
    /// A reload has ended the lease of every verdict with a lower number.
    first_leased: AtomicU64,
    awaited: Mutex<HashMap<u64, Asker>>,
    /// By the caller's number. Each of their open requests holds a reference.
    open: Mutex<HashMap<u32, Weak<()>>>,
}

/// A socket to the front of the caller whose token this is.
pub struct Admitted {
    pub front: Link,
    caller: u32,
    number: u64,
    /// It is a hash, so that the time a comparison takes tells nothing of the token.
    token_hash: TokenHash,
    lease_end: Instant,
}

/// One of a caller's open requests.
pub struct Share(#[expect(dead_code, reason = "it is only counted")] Arc<()>);

/// When dropped before its verdict, it takes the token out of the monitor's queue.
struct Awaiting<'a>(&'a Admissions, u64);

fn held<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().expect("nothing panics while it is held")
}

impl Admissions {
    pub fn new(monitor: Link) -> Self {
        Self {
            monitor,
            numbers: 0.into(),
            first_leased: 0.into(),
            awaited: Mutex::default(),
            open: Mutex::default(),
        }
    }

    /// Returns when the monitor hangs up.
    pub async fn hear_monitor(&self) {
        let mut buffer = vec![0; MAX_MESSAGE_BYTES];
        while let Some((message, mut attached)) = self.monitor.message(&mut buffer).await {
            match message {
                ToHttp::EndLeases => self.first_leased.store(self.numbers.load(Relaxed), Relaxed),
                ToHttp::Verdict(verdict) => {
                    if let Some(asker) = held(&self.awaited).remove(&verdict.number) {
                        let _ = asker.send((verdict, attached.pop()));
                    }
                }
            }
        }
    }

    /// `earlier` served the connection's last request. A reload that revokes its token ends its front.
    pub async fn admit(&self, token: &str, earlier: Option<Admitted>) -> Result<Admitted, Refusal> {
        let (token_hash, asked) = (hash_of(token), Instant::now());
        let is_leased =
            |own: &Admitted| asked < own.lease_end && own.number >= self.first_leased.load(Relaxed);
        let still_holds =
            |own: &Admitted| own.token_hash == token_hash && is_leased(own) && own.front.is_quiet();
        if let Some(admitted) = earlier.filter(still_holds) {
            return Ok(admitted);
        }
        let failed = || Refusal::new(Grounds::Unavailable, "The request could not be passed on.");
        let (number, (asker, answer)) = (self.numbers.fetch_add(1, Relaxed), oneshot::channel());
        held(&self.awaited).insert(number, asker);
        let _awaiting = Awaiting(self, number);
        self.monitor
            .send(&FromHttp::Token { number, token: token.into() })
            .await
            .map_err(|_| failed())?;
        let (Verdict { caller, is_leased, .. }, socket) = answer.await.map_err(|_| failed())?;
        let caller = caller?;
        let front = socket.and_then(|socket| Link::new(socket).ok()).ok_or_else(failed)?;
        Ok(Admitted {
            front,
            caller,
            number,
            token_hash,
            lease_end: if is_leased { asked + LEASE } else { asked },
        })
    }

    /// None if the caller has as many open as they may.
    pub fn share_of(&self, admitted: &Admitted) -> Option<Share> {
        let mut open = held(&self.open);
        open.retain(|_, share| share.strong_count() > 0);
        let share = open.get(&admitted.caller).and_then(Weak::upgrade).unwrap_or_default();
        open.insert(admitted.caller, Arc::downgrade(&share));
        (Arc::strong_count(&share) <= MAX_OPEN_PER_CALLER).then_some(Share(share))
    }

    pub async fn turn_away(&self, fault: Fault) -> Refusal {
        let _ = self.monitor.send(&FromHttp::TurnedAway(fault)).await;
        fault.refusal()
    }
}

impl Drop for Awaiting<'_> {
    fn drop(&mut self) {
        let Self(admissions, number) = *self;
        if held(&admissions.awaited).remove(&number).is_some() {
            admissions.monitor.offer(&FromHttp::Gone { number });
        }
    }
}
