//! What one probe is tried on: a fresh copy of the sample, its neighbours, and an idle process.

use std::{
    env,
    ffi::CString,
    fs::{self, File},
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{ffi::OsStrExt, net::UnixDatagram},
    },
    path::{Path, PathBuf},
};

use nix::{
    sys::{
        signal::{Signal, kill},
        socket::{UnixAddr, bind, getsockname},
        wait::waitpid,
    },
    unistd::{Pid, pause, write},
};
use shop_sql_sandbox::{descriptors, process};
use tempfile::TempDir;

use crate::{database::open_read_only, sealing};

/// The folder in which scenes are made, and the database that they hold.
#[derive(Clone, Copy)]
pub struct Stage<'a> {
    pub scratch: &'a Path,
    pub sample: &'a [u8],
}

pub fn scratch_folder() -> io::Result<TempDir> {
    let scratch = tempfile::Builder::new().prefix("shop-sql-verify-").tempdir();
    scratch.map_err(|cause| {
        io::Error::other(format!("cannot make a scratch folder (set TMPDIR): {cause}"))
    })
}

pub struct Scene {
    _root: TempDir,
    /// Holds the database and nothing else.
    pub folder: PathBuf,
    pub database: CString,
    /// Does not exist.
    pub side_file: CString,
    pub unrelated_file: CString,
    pub program: CString,
    /// This is a descriptor on the database.
    pub held: OwnedFd,
    pub held_through_proc: CString,
    /// Opened for appending.
    pub audit_log: OwnedFd,
    pub copy: OwnedFd,
    /// It is not connected, and `_peer` waits at `address`.
    pub socket: OwnedFd,
    pub address: UnixAddr,
    _peer: UnixDatagram,
    pub bystander: Pid,
}

impl Scene {
    /// With `read_only`, the database is held as the supervisor hands it over; else for writing too.
    pub fn new(stage: Stage, read_only: bool) -> io::Result<Self> {
        let root = tempfile::tempdir_in(stage.scratch)?;
        let folder = root.path().join("data");
        let unrelated_file = root.path().join("unrelated");
        let database = folder.join("shop.db");
        fs::create_dir(&folder)?;
        fs::write(&database, stage.sample)?;
        fs::write(&unrelated_file, "unrelated")?;
        let held = match read_only {
            true => open_read_only(&database)?,
            false => File::options().read(true).write(true).open(&database)?.into(),
        };
        let copy = sealing::empty_copy()?;
        write(&copy, stage.sample)?;
        let c_path = |path: &Path| CString::new(path.as_os_str().as_bytes());
        let peer = UnixDatagram::unbound()?;
        // The kernel then chooses an abstract name.
        bind(peer.as_raw_fd(), &UnixAddr::new_unnamed())?;
        Ok(Self {
            socket: UnixDatagram::unbound()?.into(),
            address: getsockname(peer.as_raw_fd())?,
            _peer: peer,
            database: c_path(&database)?,
            side_file: c_path(&folder.join("shop.db-wal"))?,
            unrelated_file: c_path(&unrelated_file)?,
            program: c_path(&env::current_exe()?)?,
            held_through_proc: CString::new(format!("/proc/self/fd/{}", held.as_raw_fd()))?,
            held,
            audit_log: File::options()
                .append(true)
                .create(true)
                .open(root.path().join("audit.jsonl"))?
                .into(),
            copy,
            bystander: start_bystander()?,
            folder,
            _root: root,
        })
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        // It is this process's own child and not yet collected, so neither call can fail.
        let _ = kill(self.bystander, Signal::SIGKILL).and_then(|()| waitpid(self.bystander, None));
    }
}

/// A process that lets anyone trace it, so that only the sandbox can be what stops a probe.
#[allow(unsafe_code)]
fn start_bystander() -> io::Result<Pid> {
    let (mut ready, announcer) = io::pipe()?;
    let bystander = process::spawn(c"shop-sql-idle", move || {
        // SAFETY: the call takes no memory. It fails where there is no Yama, and then none is needed.
        unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY, 0, 0, 0) };
        std::mem::forget(announcer);
        if descriptors::close_all_except(&[]).is_err() {
            return 1;
        }
        loop {
            pause();
        }
    })?;
    io::copy(&mut ready, &mut io::sink())?;
    Ok(bystander)
}
