//! The warning that queries could make the database's owner fail.

use shop_sql_policy::Config;

/// What most programs wait for a lock, if they wait at all.
const USUAL_BUSY_TIMEOUT_MS: u64 = 5000;

pub fn warning_for_the_owner(config: &Config) -> Option<String> {
    let timeout = config.policy.limits.timeout_ms;
    let applies = config.has_rollback_journal && !config.policy.seals() && timeout > USUAL_BUSY_TIMEOUT_MS;
    applies.then(|| {
        format!(
            "the database is in rollback-journal mode, so while a query runs (up to {timeout} ms) a program that writes \
             it cannot commit, and fails with \"database is locked\" once its own wait ends. If one does, switch the \
             database to WAL mode, or set limits.timeout_ms to {USUAL_BUSY_TIMEOUT_MS} or less."
        )
    })
}
