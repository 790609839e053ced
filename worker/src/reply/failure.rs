//! Turns an error into the reply that tells the front about it.

use shop_sql_config::Policy;
use shop_sql_messages::{
    call::CallReply,
    failure::{CallFailure, FailureCode},
};
use shop_sql_sqlite::error::{Error, rule_failure_for_agent};

/// The reply that tells the front of an error, cut to the reply size limit. `database_name` is how
/// the message refers to the database, if that is unavailable.
pub fn reply_for_error(error: Error, database_name: &str, policy: &Policy) -> CallReply {
    let limits = &policy.limits;
    let failure = match error {
        Error::PolicyMismatch(problems) => return CallReply::PolicyMismatch(problems),
        Error::Failed(failure) => failure,
        Error::OutOfMemory => {
            CallFailure::out_of_memory(limits.memory_bytes(), limits.memory_limit_in_force())
        }
        Error::AllowanceSpent => {
            FailureCode::QueryTimeout.with_message("The table takes too long to read.")
        }
        Error::RuleFailed { .. } => rule_failure_for_agent(),
        Error::CopyFull => copy_too_large_failure(policy),
        Error::DatabaseUnavailable(fault) => fault.to_failure(database_name),
    };
    CallReply::Failed(failure.escaped_and_truncated(limits.max_reply_bytes))
}

/// The failure for when the in-memory copy of the visible data outgrows its size limit. It names
/// the lower of the two limits: the process's `RLIMIT_FSIZE`, or the policy's `sealed.max_mib`.
fn copy_too_large_failure(policy: &Policy) -> CallFailure {
    let max_file_bytes = policy.limits.inherited_file_bytes;
    let max_mib = policy.sealed.max_mib;
    if max_file_bytes < max_mib << 20 {
        let message = format!(
            "What the policy shows is larger than the {max_file_bytes} bytes of RLIMIT_FSIZE \
             (ulimit -f), which the server was started under."
        );
        let hint =
            "No query can work until the server's owner raises that limit. Tell the user so.";
        return FailureCode::ResourceLimit.with_message(message).with_hint(hint);
    }
    let message =
        format!("What the policy shows is larger than the {max_mib} MiB of sealed.max_mib.");
    let hint = "No query can work until the server's owner raises sealed.max_mib, hides more, or \
                sets access.hiding = \"live\". Tell the user so.";
    FailureCode::ResourceLimit.with_message(message).with_hint(hint)
}
