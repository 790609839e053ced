//! Shows each request's token to the monitor, and keeps each caller to their share of open requests.

use std::{
    collections::HashMap,
    os::fd::OwnedFd,
    sync::{
        Arc, Mutex, MutexGuard, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use shop_sql_team::messages::{FromHttp, Grounds, Refusal, Stranger, Verdict};
use tokio::sync::oneshot;

use crate::team::link::Link;

pub const MAX_OPEN_PER_CALLER: usize = 64;

pub struct Admissions {
    monitor: Link,
    numbers: AtomicU64,
    awaited: Mutex<HashMap<u64, oneshot::Sender<(Verdict, Option<OwnedFd>)>>>,
    /// By the caller's number. Each of their open requests holds a reference.
    open: Mutex<HashMap<u32, Weak<()>>>,
}

pub struct Admitted {
    pub front: Link,
    share: Arc<()>,
}

impl Admitted {
    pub fn is_one_too_many(&self) -> bool {
        Arc::strong_count(&self.share) > MAX_OPEN_PER_CALLER
    }
}

fn held<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().expect("nothing panics while it is held")
}

impl Admissions {
    pub fn new(monitor: Link) -> Self {
        Self { monitor, numbers: 0.into(), awaited: Mutex::default(), open: Mutex::default() }
    }

    /// Until that hangs up.
    pub async fn hear_monitor(&self) {
        while let Some((verdict, mut attached)) = self.monitor.message::<Verdict>().await {
            if let Some(asker) = held(&self.awaited).remove(&verdict.number) {
                let _ = asker.send((verdict, attached.pop()));
            }
        }
    }

    pub async fn admit(&self, token: &str) -> Result<Admitted, Refusal> {
        let failed = || Refusal::new(Grounds::Unavailable, "The request could not be passed on.");
        let (number, (asker, answer)) = (self.numbers.fetch_add(1, Relaxed), oneshot::channel());
        self.monitor.send(&FromHttp::Token { number, token: token.into() }).await.map_err(|_| failed())?;
        // There is one thread, so the verdict cannot be heard before this.
        held(&self.awaited).insert(number, asker);
        let (verdict, socket) = answer.await.map_err(|_| failed())?;
        let caller = verdict.caller?;
        let front = socket.and_then(|socket| Link::new(socket).ok()).ok_or_else(failed)?;
        let mut open = held(&self.open);
        open.retain(|_, share| share.strong_count() > 0);
        let share = open.get(&caller).and_then(Weak::upgrade).unwrap_or_default();
        open.insert(caller, Arc::downgrade(&share));
        Ok(Admitted { front, share })
    }

    pub async fn turn_away(&self, stranger: Stranger) -> Refusal {
        let _ = self.monitor.send(&FromHttp::TurnedAway(stranger)).await;
        stranger.refusal()
    }
}
