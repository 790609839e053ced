//! Enforces `limits.session_bytes`, the limit on the total size of the replies to one caller.
//!
//! A launched server counts all its replies. The team service counts each caller's replies of one
//! day.

use std::{
    io,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use shop_sql_config::PolicyLimits;
use shop_sql_messages::failure::{CallFailure, FailureCode};

/// A limit on the total bytes of the replies to one caller, with the counter of the bytes so far.
pub struct ReplyByteBudget {
    /// The most bytes that all the replies may add up to, or `None` for no limit.
    pub max_total_bytes: Option<u64>,
    /// Adds a reply's bytes to the caller's total, and returns the new total. The reply that passes
    /// the limit is added too, so that every later call is denied.
    pub add_to_total: Box<dyn Fn(u64) -> io::Result<u64> + Send + Sync>,
    /// The words with which the error message says whose replies are counted, such as "of this
    /// session".
    pub scope_in_message: &'static str,
}

impl ReplyByteBudget {
    /// Makes the reply budget of a launched server, which counts the bytes in this process's
    /// memory.
    pub fn counted_in_process(limits: &PolicyLimits) -> Self {
        let total = AtomicU64::new(0);
        let add_to_total = Box::new(move |bytes| Ok(total.fetch_add(bytes, Relaxed) + bytes));
        Self {
            max_total_bytes: limits.session_bytes,
            add_to_total,
            scope_in_message: "of this session",
        }
    }

    /// Fails if the earlier replies have already passed the limit on their total bytes.
    pub(super) fn check_not_exceeded(&self) -> Result<(), CallFailure> {
        self.charge_bytes(0)
    }

    /// Adds a reply's bytes to the caller's total, and fails if the total is then over the limit.
    pub(super) fn charge_bytes(&self, bytes: u64) -> Result<(), CallFailure> {
        let Some(limit) = self.max_total_bytes else { return Ok(()) };
        let total = (self.add_to_total)(bytes).map_err(|cause| {
            FailureCode::PolicyDenied
                .with_message(format!("The reply cannot be counted ({cause})."))
        })?;
        if total <= limit {
            return Ok(());
        }
        let scope = self.scope_in_message;
        Err(FailureCode::PolicyDenied
            .with_message(format!(
                "The replies {scope} would pass the policy's limit of {limit} bytes."
            ))
            .with_hint(
                "Every later call is denied too. Answer from what you have, and tell the user.",
            ))
    }
}
