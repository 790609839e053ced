//! Enforces `limits.session_bytes`, the limit on the total size of the replies to one caller.
//!
//! A launched server counts all its replies. The team service counts each caller's replies of one
//! day.

use std::{
    io,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use shop_sql_config::Limits;
use shop_sql_messages::failure::{Code, Failure};

/// A limit on the total bytes of the replies to one caller, with the counter of the bytes so far.
// RENAME: ReplyByteBudget
pub struct Budget {
    /// The most bytes that all the replies may add up to, or `None` for no limit.
    // RENAME: max_total_bytes
    pub limit: Option<u64>,
    /// Adds a reply's bytes to the caller's total, and returns the new total. The reply that passes
    /// the limit is added too, so that every later call is denied.
    // RENAME: add_to_total
    pub add: Box<dyn Fn(u64) -> io::Result<u64> + Send + Sync>,
    /// The words with which the error message says whose replies are counted, such as "of this
    /// session".
    // RENAME: scope_in_message
    pub scope: &'static str,
}

impl Budget {
    /// Makes the reply budget of a launched server, which counts the bytes in this process's
    /// memory.
    // RENAME: counted_in_process
    pub fn of_launch(limits: &Limits) -> Self {
        let total = AtomicU64::new(0);
        let add_to_total = Box::new(move |bytes| Ok(total.fetch_add(bytes, Relaxed) + bytes));
        Self { limit: limits.session_bytes, add: add_to_total, scope: "of this session" }
    }

    /// Fails if the earlier replies have already passed the limit on their total bytes.
    pub(super) fn check_not_exceeded(&self) -> Result<(), Failure> {
        self.charge_bytes(0)
    }

    /// Adds a reply's bytes to the caller's total, and fails if the total is then over the limit.
    pub(super) fn charge_bytes(&self, bytes: u64) -> Result<(), Failure> {
        let Some(limit) = self.limit else { return Ok(()) };
        let total = (self.add)(bytes).map_err(|cause| {
            Code::PolicyDenied.because(format!("The reply cannot be counted ({cause})."))
        })?;
        if total <= limit {
            return Ok(());
        }
        let scope = self.scope;
        Err(Code::PolicyDenied
            .because(format!("The replies {scope} would pass the policy's limit of {limit} bytes."))
            .hint("Every later call is denied too. Answer from what you have, and tell the user."))
    }
}
