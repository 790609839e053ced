//! Programs that open a WAL database while it is being read without a shared index.
//!
//! Such a read stays right for as long as no checkpoint writes the database. So when a program comes,
//! this holds its checkpoints off, and keeps its index in use, which it would otherwise rebuild from
//! an ever longer log each time that it opens.

use std::{
    cell::{Cell, OnceCell},
    fs::File,
    time::Duration,
};

use shop_sql_wire::supervision::{Part, Stamp, Status};

use super::{broker::Broker, clock, wal_index};
use crate::error::{DatabaseFault, Result};

pub struct Newcomers {
    at_start: Status,
    /// When it was last known that nobody had come, since the Unix epoch. None if checkpoints were held off from the start.
    alone_at: Cell<Option<Duration>>,
    shm: OnceCell<File>,
    has_joined: Cell<bool>,
}

impl Newcomers {
    pub fn new(at_start: Status, alone_at: Option<Duration>) -> Self {
        Self { at_start, alone_at: alone_at.into(), shm: OnceCell::new(), has_joined: Cell::new(false) }
    }

    /// Fails if one could have written the database without changing its times.
    pub fn look(&self, broker: &Broker) -> Result<Option<Status>> {
        let now = clock::since_epoch();
        let status = broker.status().map_err(|_| DatabaseFault::Changed)?;
        let side_files = |status: &Status| (status.wal, status.shm, status.journal);
        let has_company = side_files(&status) != side_files(&self.at_start);
        match self.alone_at.get() {
            Some(_) if !has_company => self.alone_at.set(Some(now)),
            Some(then) if !self.at_start.database.is_settled_at(then) => {
                return Err(DatabaseFault::Changed.into());
            }
            _ => {}
        }
        Ok(has_company.then_some(status))
    }

    /// The same, for a read that goes on.
    pub fn make_room(&self, broker: &Broker) -> Result<()> {
        if self.has_joined.get() {
            return Ok(());
        }
        let Some(Status { wal, shm: Some(stamp), .. }) = self.look(broker)? else { return Ok(()) };
        if self.shm.get().is_none() {
            let opened = broker.open_side_file(Part::Shm, stamp)?;
            self.shm.get_or_init(|| opened);
        }
        let Some(shm) = self.shm.get() else { return Ok(()) };
        let size = |wal: Option<Stamp>| wal.map_or(0, |wal| wal.size);
        // Whoever has added to the log has brought the index up to date.
        let is_up_to_date = size(wal) > size(self.at_start.wal) || wal_index::is_maintained(shm)?;
        self.has_joined.set(wal_index::hold_off_checkpoints(shm)? && is_up_to_date && wal_index::join(shm)?);
        Ok(())
    }
}
