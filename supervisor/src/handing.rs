//! Hands a child the database's files, if it is given a database to hand.

use std::io;

use shop_sql_wire::{
    frame::malformed,
    supervision::{Part, WorkerReply},
};

use crate::{child::Child, database::Database};

pub fn status(child: &Child, database: Option<&Database>) -> io::Result<()> {
    match database.ok_or_else(not_for_it)?.status() {
        Ok(status) => child.send(&WorkerReply::Status(status), &[]),
        Err((part, refusal)) => child.send(&WorkerReply::Refused(part, refusal), &[]),
    }
}

pub fn file(child: &Child, database: Option<&Database>, part: Part) -> io::Result<()> {
    match database.ok_or_else(not_for_it)?.open(part) {
        Ok(file) => child.send(&WorkerReply::Opened, &[&file]),
        Err(refusal) => child.send(&WorkerReply::Refused(part, refusal), &[]),
    }
}

pub fn not_for_it() -> io::Error {
    malformed("a child asked for what is not meant for it")
}
