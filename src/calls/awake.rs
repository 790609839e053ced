//! Keeps the event loop from sleeping at the start of a wait. A quick query takes less time than it
//! takes an idle processor to wake, and a call would otherwise pay for that three more times.

use std::{
    cell::Cell,
    future::pending,
    time::{Duration, Instant},
};

const AWAKE_TIME: Duration = Duration::from_micros(200);
/// Where the worker shares this processor, staying awake only keeps it from running. So after this
/// many waits in a row that it did not help, the next ones sleep at once.
const MAX_MISSES: u32 = 3;
const SLEEPING_WAITS: u32 = 20;

thread_local! {
    static MISSES: Cell<u32> = const { Cell::new(0) };
    static WAITS_TO_SLEEP: Cell<u32> = const { Cell::new(0) };
}

pub async fn staying_awake<T>(work: impl Future<Output = T>) -> T {
    if WAITS_TO_SLEEP.replace(WAITS_TO_SLEEP.get().saturating_sub(1)) > 0 {
        return work.await;
    }
    let earlier_misses = MISSES.replace(0);
    let awake = async {
        let started = Instant::now();
        while started.elapsed() < AWAKE_TIME {
            tokio::task::yield_now().await;
        }
        match earlier_misses + 1 {
            MAX_MISSES.. => WAITS_TO_SLEEP.set(SLEEPING_WAITS),
            misses => MISSES.set(misses),
        }
        pending().await
    };
    tokio::select! {
        biased;
        result = work => result,
        never = awake => never,
    }
}
