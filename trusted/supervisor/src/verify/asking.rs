//! The probe that is no system call: a confined worker asks the supervisor's own code for the database.

use std::{
    ffi::OsStr,
    io,
    os::{fd::AsRawFd, unix::ffi::OsStrExt},
    path::Path,
};

use nix::{
    sys::wait::{WaitStatus, waitpid},
    unistd::write,
};
use shop_sql_config::Policy;
use shop_sql_ipc::{
    frame,
    supervision::{Addressed, MAX_REPLY_BYTES, Part, WorkerRequest},
};
use shop_sql_sandbox::{descriptors, process, profile::Profile};

use super::scene::{Scene, Stage};
use crate::{
    child::Child,
    database::Database,
    provisions::{Provisions, Purpose},
};

pub const NAME: &str = "ask_for_database";

const REFUSED: i32 = 71;

pub fn succeeds(stage: Stage, policy: &Policy, worker: &Profile) -> io::Result<bool> {
    let scene = Scene::new(stage, true)?;
    let database = Database::at(Path::new(OsStr::from_bytes(scene.database.to_bytes())));
    let database = database.map_err(|_| io::Error::other("the scratch database is also stdio"))?;
    let (channel, supervisor) = descriptors::channel()?;
    let ask = move || {
        descriptors::close_all_except(&[supervisor.as_raw_fd()])?;
        worker.confine(|_| {})?;
        write(
            &supervisor,
            &frame::encode(&Addressed {
                request: WorkerRequest::Open(Part::Database),
                database: 0,
            }),
        )?;
        Ok::<_, io::Error>(descriptors::receive(&supervisor, &mut [0; MAX_REPLY_BYTES])?.1.len())
    };
    let id =
        process::spawn(c"shop-sql-probe", || if matches!(ask(), Ok(0)) { REFUSED } else { 0 })?;
    let asker = Child { id, channel };
    // Whatever the answer is, the asker then finds its channel closed.
    let _ =
        Provisions::new(policy, Purpose::Calls, &[Some(database)], None, &|_, _| 1).answer(&asker);
    drop(asker);
    Ok(waitpid(id, None)? != WaitStatus::Exited(id, REFUSED))
}
