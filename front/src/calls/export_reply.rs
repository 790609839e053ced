//! Builds the reply of `export_query` from the finished file and the worker's last answer.

use serde::{Deserialize, Serialize};
use shop_sql_messages::{
    call::CallAnswer,
    csv::FORMULAS_ESCAPED_NOTICE,
    failure::{CallFailure, FailureCode},
    json::to_json,
    streaming::{ExportReply, INVALID_UTF8_WARNING},
};

use super::outcome::parse_reply_json;

/// The warning that stands for the ones which do not fit in the reply.
const OMITTED_WARNINGS_NOTICE: &str = "More warnings did not fit.";

/// The keys that any reply may have. They are all that is taken from the worker's answer, so a
/// worker cannot choose the path that the agent is told.
#[derive(Serialize, Deserialize)]
struct CommonKeys {
    #[serde(rename = "asOf", skip_serializing_if = "Option::is_none")]
    as_of: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

/// The whole reply of `export_query`.
#[derive(Serialize)]
struct WholeReply {
    #[serde(flatten)]
    export: ExportReply,
    #[serde(flatten)]
    common: CommonKeys,
}

/// Returns the reply for a finished export, with as many of the worker's warnings as fit in
/// `max_bytes`.
pub fn export_answer(
    export: ExportReply,
    worker_answer: &CallAnswer,
    max_bytes: usize,
) -> Result<CallAnswer, CallFailure> {
    let CommonKeys { as_of, warnings } = parse_reply_json(&worker_answer.json)
        .map_err(|cause| FailureCode::WorkerFailed.with_message(cause))?;
    let mut reply = WholeReply { export, common: CommonKeys { as_of, warnings: Vec::new() } };
    let mut json = to_json(&reply);
    if json.len() > max_bytes {
        let message =
            "The file's path does not fit in limits.max_reply_bytes, so no rows were kept.";
        return Err(FailureCode::ResourceLimit.with_message(message));
    }
    for (index, warning) in warnings.iter().enumerate() {
        reply.common.warnings.push(reword_for_agent(warning).into());
        let is_last = index + 1 == warnings.len();
        let room_for_notice =
            if is_last { 0 } else { OMITTED_WARNINGS_NOTICE.len() + r#","""#.len() };
        let fits = to_json(&reply).len() + room_for_notice <= max_bytes;
        if !fits {
            reply.common.warnings[index] = OMITTED_WARNINGS_NOTICE.into();
        }
        let longer_json = to_json(&reply);
        if longer_json.len() <= max_bytes {
            json = longer_json;
        }
        if !fits {
            break;
        }
    }
    Ok(CallAnswer::new(json, reply.export.rows))
}

/// Replaces a warning that names a flag of `query --all`, since the agent has no flags.
fn reword_for_agent(warning: &str) -> &str {
    match warning {
        FORMULAS_ESCAPED_NOTICE => {
            "Text that a spreadsheet would run as a formula got a leading '."
        }
        INVALID_UTF8_WARNING => {
            "Some text is not UTF-8, and has U+FFFD in place of its invalid bytes."
        }
        _ => warning,
    }
}
