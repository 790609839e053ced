//! `limits.session_bytes`: how much text the replies of one launch, or to one of a team's callers in a day, may add up to.

use std::{
    io,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use shop_sql_config::Limits;
use shop_sql_messages::failure::{Code, Failure};

pub struct Budget {
    pub limit: Option<u64>,
    /// Adds bytes, and returns the total. The reply that passed the limit is counted too, so that the limit stays passed.
    pub add: Box<dyn Fn(u64) -> io::Result<u64> + Send + Sync>,
    /// Whose replies count, as the error words it.
    pub scope: &'static str,
}

impl Budget {
    pub fn of_launch(limits: &Limits) -> Self {
        let used = AtomicU64::new(0);
        let add = Box::new(move |bytes| Ok(used.fetch_add(bytes, Relaxed) + bytes));
        Self { limit: limits.session_bytes, add, scope: "of this session" }
    }

    /// Counts a reply, and fails if that one or an earlier one passed the limit.
    pub fn spend(&self, bytes: u64) -> Result<(), Failure> {
        let Some(limit) = self.limit else { return Ok(()) };
        match (self.add)(bytes) {
            Ok(used) if used <= limit => Ok(()),
            Ok(_) => Err(Code::PolicyDenied
                .because(format!(
                    "The replies {} would pass the policy's limit of {limit} bytes.",
                    self.scope
                ))
                .hint(
                    "Every later call is denied too. Answer from what you have, and tell the user.",
                )),
            Err(cause) => {
                Err(Code::PolicyDenied.because(format!("The reply cannot be counted ({cause}).")))
            }
        }
    }
}
