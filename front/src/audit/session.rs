//! Numbers the records of one session of the audit log, and adds the keys that every record has.

use std::{io, time::SystemTime};

use serde_json::json;
use shop_sql_console::text::to_hex;
use shop_sql_sandbox::c_library::random_bytes;

use crate::output::inert::escape_json_for_terminal;

/// How many random bytes make up the name of a session in the audit log.
pub const SESSION_ID_BYTES: usize = 16;

/// The state of one session of the audit log, which is the records of one launch of the server or
/// of one front of the team service.
pub struct AuditSession {
    /// The session's random name in hex, which each of its audit records holds as `session`.
    session_id: String,
    /// The JSON members that name the caller in each audit record, with a leading comma. The text
    /// is empty if no caller is named.
    caller_json_members: String,
    /// The JSON object that each record of a call has as `claims`, if there is one.
    claims_json: Option<String>,
    /// The sequence number of the session's next audit record, counted from 0.
    next_seq: u64,
    /// The hash of the session's latest audit record, or `None` before the first one is written.
    previous_chain_hash: Option<String>,
}

impl AuditSession {
    /// Starts the audit session of a launched server, whose records name `caller` if there is one.
    /// `id` is the session's random name, which a confined front cannot ask the kernel for.
    pub fn for_launched_server(id: [u8; SESSION_ID_BYTES], caller: Option<&str>) -> Self {
        let mut session = Self::with_id(id);
        if let Some(caller) = caller {
            session.caller_json_members = format!(r#","caller":{}"#, json!(caller));
        }
        session
    }

    /// Starts an audit session in the team service, where every record has a `caller` and a `role`,
    /// even if they are null.
    pub fn for_team_service(caller: Option<&str>, role: Option<&str>) -> io::Result<Self> {
        let id = random_bytes()
            .map_err(|cause| io::Error::other(format!("no random bytes: {cause}")))?;
        let mut session = Self::with_id(id);
        session.set_caller_and_role(caller, role);
        Ok(session)
    }

    /// Sets the `caller` and the `role` that the session's audit records will name from here on.
    pub fn set_caller_and_role(&mut self, caller: Option<&str>, role: Option<&str>) {
        self.caller_json_members = format!(r#","caller":{},"role":{}"#, json!(caller), json!(role));
    }

    /// Sets the JSON object that each of the session's records of a call will have as `claims`.
    pub fn set_claims_of_calls(&mut self, claims_json: Option<String>) {
        self.claims_json = claims_json;
    }

    /// Starts an audit session that has `id` as its name, and names no caller.
    fn with_id(id: [u8; SESSION_ID_BYTES]) -> Self {
        Self {
            session_id: to_hex(&id),
            caller_json_members: String::new(),
            claims_json: None,
            next_seq: 0,
            previous_chain_hash: None,
        }
    }

    /// Whether at least one record of this session has been written to the audit log.
    pub fn has_written_a_record(&self) -> bool {
        self.next_seq > 0
    }

    /// Returns the session's next audit record as JSON, complete but for its `chain` key. `details`
    /// must be a JSON object on one line, and its members are copied into the record.
    pub(super) fn format_next_record(&self, event: &str, details: &str) -> String {
        let time = humantime::format_rfc3339_millis(SystemTime::now());
        let mut record = format!(r#"{{"event":"{event}","time":"{time}""#);
        record += &self.caller_json_members;
        if event == "call"
            && let Some(claims) = &self.claims_json
        {
            record += &format!(r#","claims":{claims}"#);
        }
        let details_without_braces = details[1..details.len() - 1].trim_ascii();
        if !details_without_braces.is_empty() {
            record.push(',');
            record += details_without_braces;
        }
        record += &format!(r#","session":"{}","seq":{}"#, self.session_id, self.next_seq);
        if let Some(previous) = &self.previous_chain_hash {
            record += &format!(r#","previous":"{previous}""#);
        }
        record.push('}');
        escape_json_for_terminal(&record)
    }

    /// Moves the session on to its next record, once the record with `chain_hash` is in the log's
    /// file.
    pub(super) fn mark_record_written(&mut self, chain_hash: String) {
        self.next_seq += 1;
        self.previous_chain_hash = Some(chain_hash);
    }
}
