//! The one probe that is not a system call: a confined worker asks the supervisor's own code to
//! open the database. Under sealed hiding, the supervisor must refuse.

use std::{
    ffi::OsStr,
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
};

use nix::{
    sys::wait::{WaitStatus, waitpid},
    unistd::write,
};
use shop_sql_config::Policy;
use shop_sql_ipc::{
    frame,
    supervision::{DatabaseFileKind, DatabaseRequest, MAX_SUPERVISOR_REPLY_BYTES, WorkerRequest},
};
use shop_sql_sandbox::{descriptors, process, profile::SandboxProfile};

use super::fixture::{DatabaseOpenMode, FixtureFactory};
use crate::{
    child::ChildProcess,
    children::SealerMain,
    database::ServedDatabase,
    provisions::{LaunchPurpose, WorkerResources},
};

/// The name, in the report of `verify`, of the probe in which a worker asks for the database.
pub const DATABASE_REQUEST_PROBE_NAME: &str = "ask_for_database";

/// The exit status of a probing worker that asked for the database and got no descriptor.
const REQUEST_REFUSED_EXIT_STATUS: i32 = 71;

/// Forks a confined worker that asks for a scratch database, and answers it as the supervisor does
/// under `policy`. Returns false only if the worker's request yielded no descriptor.
pub fn attempt_database_request(
    fixtures: FixtureFactory,
    policy: &Policy,
    worker_profile: &SandboxProfile,
) -> io::Result<bool> {
    let fixture = fixtures.create_fixture(DatabaseOpenMode::ReadOnly)?;
    let database_path = Path::new(OsStr::from_bytes(fixture.database_path.to_bytes()));
    let database = ServedDatabase::at_path(database_path)
        .map_err(|_| io::Error::other("the scratch database is also stdio"))?;
    let (channel, supervisor) = descriptors::message_socket_pair()?;
    let pid = process::fork_child(c"shop-sql-probe", move || {
        let descriptor_count = request_database_as_worker(&supervisor, worker_profile);
        match descriptor_count {
            Ok(0) => REQUEST_REFUSED_EXIT_STATUS,
            _ => 0,
        }
    })?;

    let worker = ChildProcess { pid, channel };
    let databases = [Some(database)];
    let unused_sealer_main: SealerMain = &|_, _| 1;
    let mut resources = WorkerResources::new(
        policy,
        LaunchPurpose::ToolCalls,
        &databases,
        None,
        unused_sealer_main,
    );
    // A refusal sends no reply. Closing the channel ends the worker's wait in either case.
    let _ = resources.answer_worker(&worker);
    drop(worker);
    let status = waitpid(pid, None)?;
    Ok(status != WaitStatus::Exited(pid, REQUEST_REFUSED_EXIT_STATUS))
}

/// Confines this process as a worker, and asks the supervisor to open the main database. Returns
/// how many descriptors came back.
fn request_database_as_worker(
    supervisor: &OwnedFd,
    worker_profile: &SandboxProfile,
) -> io::Result<usize> {
    descriptors::close_all_except(&[supervisor.as_raw_fd()])?;
    worker_profile.confine(|_| {})?;
    let request =
        DatabaseRequest { request: WorkerRequest::Open(DatabaseFileKind::Database), database: 0 };
    write(supervisor, &frame::encode_frame(&request))?;
    let mut buffer = [0; MAX_SUPERVISOR_REPLY_BYTES];
    let (_, attached) = descriptors::receive_with_descriptors(supervisor, &mut buffer)?;
    Ok(attached.len())
}
