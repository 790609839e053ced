//! `limits.session_bytes`: how much text the replies of one launch may add up to.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use shop_sql_wire::failure::{Code, Failure};

pub struct Budget {
    limit: Option<u64>,
    /// The reply that passed the limit is counted too, so that the limit stays passed.
    used: AtomicU64,
}

impl Budget {
    pub fn new(limit: Option<u64>) -> Self {
        Self { limit, used: AtomicU64::new(0) }
    }

    /// Counts a reply, and fails if that one or an earlier one passed the limit.
    pub fn spend(&self, bytes: u64) -> Result<(), Failure> {
        let used = self.used.fetch_add(bytes, Relaxed) + bytes;
        match self.limit {
            Some(limit) if used > limit => Err(Code::PolicyDenied
                .because(format!(
                    "The replies of this session would pass the policy's limit of {limit} bytes."
                ))
                .hint("Every later call is denied too. Answer from what you have, and tell the user.")),
            _ => Ok(()),
        }
    }
}
