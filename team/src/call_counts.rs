//! How a front reports its calls for the metrics. The calls are sent to the clerk in batches, after
//! their replies, so that no call waits for being counted.

use std::{
    mem,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use tokio::time::sleep;

use crate::clerk_link::{ClerkLink, ClerkRequest, FinishedCall};

/// The longest that a finished call waits for others to be reported with.
const REPORT_DELAY: Duration = Duration::from_millis(50);

/// Collects a front's finished calls, and reports them to the clerk.
pub struct CallReporter {
    clerk: Arc<ClerkLink>,
    unreported_calls: Mutex<Vec<FinishedCall>>,
}

impl CallReporter {
    /// Makes a reporter that has no call to report yet.
    pub fn new(clerk: Arc<ClerkLink>) -> Self {
        Self { clerk, unreported_calls: Mutex::default() }
    }

    /// Adds a call to the next report, and schedules that report if the call is its first.
    pub fn add_call(self: &Arc<Self>, outcome: &str, duration: Duration) {
        let mut calls = self.lock_unreported_calls();
        calls.push(FinishedCall { outcome: outcome.into(), duration });
        if calls.len() == 1 {
            let reporter = Arc::clone(self);
            tokio::spawn(async move {
                sleep(REPORT_DELAY).await;
                reporter.report_now();
            });
        }
    }

    /// Sends the clerk the calls that it has not been told of.
    pub fn report_now(&self) {
        let calls = mem::take(&mut *self.lock_unreported_calls());
        if !calls.is_empty() {
            // This fails only if the clerk is gone, and its counts with it.
            let _ = self.clerk.send(&ClerkRequest::CountCalls(calls));
        }
    }

    fn lock_unreported_calls(&self) -> MutexGuard<'_, Vec<FinishedCall>> {
        self.unreported_calls.lock().expect("nothing panics while it is held")
    }
}
