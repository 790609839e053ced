//! What the supervisor does for a child that may read a database: a sealer, or a worker that is not sealed.

use std::io;

use shop_sql_ipc::{
    frame::malformed,
    supervision::{WorkerReply, WorkerRequest},
};

use crate::{child::Child, database::Database};

pub fn answer(
    child: &Child,
    request: WorkerRequest,
    database: Option<&Database>,
) -> io::Result<()> {
    match (request, database) {
        (WorkerRequest::Status, Some(database)) => match database.status() {
            Ok(status) => child.send(&WorkerReply::Status(status), &[]),
            Err((part, refusal)) => child.send(&WorkerReply::Refused(part, refusal), &[]),
        },
        (WorkerRequest::Open(part), Some(database)) => match database.open(part) {
            Ok(file) => child.send(&WorkerReply::Opened, &[&file]),
            Err(refusal) => child.send(&WorkerReply::Refused(part, refusal), &[]),
        },
        (WorkerRequest::Pin(bindings), Some(Database { pinned, .. })) => {
            pinned.set(pinned.get().or(Some(bindings)));
            child.send(&WorkerReply::Pinned(pinned.get() == Some(bindings)), &[])
        }
        _ => Err(not_for_it()),
    }
}

pub fn not_for_it() -> io::Error {
    malformed("a child asked for what is not meant for it")
}
