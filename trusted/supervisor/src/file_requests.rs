//! Answers the requests of a child that may read a database's files: a sealer, or a worker that
//! does not run on a sealed copy.

use std::io;

use shop_sql_ipc::supervision::{WorkerReply, WorkerRequest};

use crate::{
    child::{ChildProcess, forbidden_request_error},
    database::ServedDatabase,
};

/// Answers a child's request to inspect or open a database's files, or to compare its digest of the
/// rules. Fails on any other request, and on every request if the child may read no `database`.
pub fn answer_file_request(
    child: &ChildProcess,
    request: WorkerRequest,
    database: Option<&ServedDatabase>,
) -> io::Result<()> {
    let Some(database) = database else {
        return Err(forbidden_request_error());
    };
    match request {
        WorkerRequest::Status => match database.inspect_files() {
            Ok(status) => child.send_reply(&WorkerReply::Status(status), &[]),
            Err((kind, refusal)) => child.send_reply(&WorkerReply::Refused(kind, refusal), &[]),
        },
        WorkerRequest::Open(kind) => match database.open_file(kind) {
            Ok(file) => child.send_reply(&WorkerReply::Opened, &[&file]),
            Err(refusal) => child.send_reply(&WorkerReply::Refused(kind, refusal), &[]),
        },
        WorkerRequest::PinRulesDigest { group, digest } => {
            let first_digest = database.keep_first_rules_digest(group, digest);
            child.send_reply(&WorkerReply::RulesDigestMatches(digest == first_digest), &[])
        }
        _ => Err(forbidden_request_error()),
    }
}
