//! Converts between a sealer's errors and the `SealingFault`s that tell a worker of them. A fault
//! has no text, because an error's text could quote a withheld value.

use shop_sql_ipc::supervision::SealingFault;
use shop_sql_messages::failure::{CallFailure, FailureCode};

use super::{database::DatabaseFault, kinds::Error};

/// The failure that the agent gets when a rule of the policy fails on the data. The cause is left
/// out, since it could quote a withheld value.
pub fn rule_failure_for_agent() -> CallFailure {
    FailureCode::PolicyDenied
        .with_message("A rule of the policy fails on the database's present contents, so nothing is served.")
        .with_hint("No query can work until the server's owner mends it. Tell the user so; the server's log has the cause.")
}

impl From<SealingFault> for Error {
    fn from(fault: SealingFault) -> Self {
        let died = |how: &str| {
            FailureCode::WorkerFailed
                .with_message(format!("The process that copies the visible data {how}."))
        };
        match fault {
            SealingFault::Refused(part, refusal) => DatabaseFault::Refused(part, refusal).into(),
            SealingFault::Locked => DatabaseFault::Locked.into(),
            SealingFault::DotLocked => DatabaseFault::DotLocked.into(),
            SealingFault::HotJournal => DatabaseFault::HotJournal.into(),
            SealingFault::LogMissing => DatabaseFault::LogMissing.into(),
            SealingFault::NotADatabase(format) => DatabaseFault::NotADatabase(format).into(),
            SealingFault::Damaged => DatabaseFault::Damaged("the server's log has the cause".into()).into(),
            SealingFault::Unreadable => DatabaseFault::Io("a read failed".into()).into(),
            SealingFault::KeptChanging => DatabaseFault::Changed.into(),
            SealingFault::TooBusy => DatabaseFault::TooBusy.into(),
            // The sealer has already told the operator where the policy does not fit.
            SealingFault::PolicyMisfit => Self::PolicyMismatch(Vec::new()),
            SealingFault::RuleFailed => rule_failure_for_agent().into(),
            SealingFault::TooLarge => Self::CopyFull,
            SealingFault::OutOfMemory => FailureCode::ResourceLimit
                .with_message("Copying the visible data needs more memory than limits.memory_mib, or a lower ulimit, allows.")
                .with_hint(
                    "No query can work until the server's owner raises it, or sets access.hiding = \"live\".",
                )
                .into(),
            SealingFault::BlockedSyscall(number) => {
                died(&format!("made the forbidden system call {number}")).into()
            }
            SealingFault::Died => died("ended before it was done").with_hint("Try again in a few seconds. If it happens again, a rule may never end: tell the user so.").into(),
        }
    }
}

impl From<&Error> for SealingFault {
    fn from(error: &Error) -> Self {
        match error {
            Error::DatabaseUnavailable(DatabaseFault::Refused(part, refusal)) => {
                Self::Refused(*part, *refusal)
            }
            Error::DatabaseUnavailable(DatabaseFault::Locked) => Self::Locked,
            Error::DatabaseUnavailable(DatabaseFault::DotLocked) => Self::DotLocked,
            Error::DatabaseUnavailable(DatabaseFault::HotJournal) => Self::HotJournal,
            Error::DatabaseUnavailable(DatabaseFault::LogMissing) => Self::LogMissing,
            Error::DatabaseUnavailable(DatabaseFault::NotADatabase(format)) => {
                Self::NotADatabase(*format)
            }
            Error::DatabaseUnavailable(DatabaseFault::Damaged(_)) => Self::Damaged,
            Error::DatabaseUnavailable(DatabaseFault::Io(_)) => Self::Unreadable,
            Error::DatabaseUnavailable(DatabaseFault::Changed) => Self::KeptChanging,
            Error::DatabaseUnavailable(DatabaseFault::TooBusy) => Self::TooBusy,
            Error::PolicyMismatch(_) => Self::PolicyMisfit,
            Error::RuleFailed { .. } => Self::RuleFailed,
            Error::CopyFull => Self::TooLarge,
            Error::OutOfMemory => Self::OutOfMemory,
            Error::Failed(_) | Error::AllowanceSpent => Self::Died,
        }
    }
}
