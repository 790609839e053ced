//! How the front is told of an error.

use shop_sql_config::Policy;
use shop_sql_messages::{call::Reply, failure::Code};
use shop_sql_sqlite::error::{Error, rule_failed};
pub fn reply_for(error: Error, database: &str, policy: &Policy) -> Reply {
    let limits = &policy.limits;
    let failure = match error {
            Error::Misfit(problems) => return Reply::Misfit(problems),
            Error::Failed(failure) => failure,
            Error::OutOfMemory => shop_sql_messages::failure::Failure::past_memory(limits.memory_bytes(), limits.memory_limit_in_force()),
            Error::AllowanceSpent => Code::QueryTimeout.because("The table takes too long to read."),
            Error::RuleFailed { .. } => rule_failed(),
            Error::CopyFull if limits.inherited_file_bytes < policy.sealed.max_mib << 20 => Code::ResourceLimit
    .because(format!("What the policy shows is larger than the {} bytes of RLIMIT_FSIZE (ulimit -f), which the server was started under.", limits.inherited_file_bytes))
    .hint("No query can work until the server's owner raises that limit. Tell the user so."),
Error::CopyFull => Code::ResourceLimit
                .because(format!(
                    "What the policy shows is larger than the {} MiB of sealed.max_mib.",
                    policy.sealed.max_mib
                ))
                .hint(
                    "No query can work until the server's owner raises sealed.max_mib, hides more, or sets \
                     access.hiding = \"live\". Tell the user so.",
                ),
            Error::Unavailable(fault) => fault.in_words(database),
        };
    Reply::Failed(failure.fitted(limits.max_reply_bytes))
}
