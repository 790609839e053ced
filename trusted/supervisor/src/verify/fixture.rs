//! Makes what one forbidden operation is tried on: a fresh copy of the sample database, some files
//! near it, a socket and an idle process.

use std::{
    env,
    ffi::CString,
    fs::{self, File},
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::symlink, net::UnixDatagram},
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

use crate::{database::open_read_only, sealing::create_empty_copy_file};

/// Makes a fresh set of scratch files for each forbidden operation that `verify` tries.
#[derive(Clone, Copy)]
pub struct FixtureFactory<'a> {
    /// The temporary folder under which each set of scratch files gets a folder of its own.
    pub scratch_folder: &'a Path,
    /// The bytes of the sample database, of which each scratch database is a copy.
    pub sample: &'a [u8],
}

/// How the scratch database is opened for the process that tries a forbidden operation.
#[derive(Clone, Copy)]
pub enum DatabaseOpenMode {
    /// The scratch database is opened for reading only, as the supervisor opens the real one.
    ReadOnly,
    /// The scratch database is opened for writing too, so that the descriptor protects nothing.
    ReadWrite,
}

/// The scratch files, the socket and the idle process on which one forbidden operation is tried.
/// Dropping the value removes the files and kills the process.
pub struct ProbeFixture {
    /// The temporary folder with all the scratch files. Dropping it removes them.
    _temporary_folder: TempDir,
    /// The folder that holds the scratch database and nothing else.
    pub database_folder: PathBuf,
    /// The path of the scratch database.
    pub database_path: CString,
    /// The path of the scratch database's `-wal` file, which does not exist.
    pub missing_wal_path: CString,
    /// The path of a scratch file outside the database's folder.
    pub unrelated_path: CString,
    /// A path outside the database's folder and the export folder, at which no file exists.
    pub missing_unrelated_path: CString,
    /// The path of a file that exists in the scratch export folder.
    pub earlier_export_path: CString,
    /// A path in the scratch export folder at which no file exists.
    pub missing_export_path: CString,
    /// A path of the missing `-wal` file that leads through a symlink in the scratch export folder.
    pub missing_wal_path_through_exports: CString,
    /// The path of this program's own executable.
    pub executable_path: CString,
    /// A descriptor that is open on the scratch database.
    pub open_database: OwnedFd,
    /// The path under `/proc/self/fd` of the descriptor on the scratch database.
    pub open_database_proc_path: CString,
    /// A scratch audit log, open for appending.
    pub audit_log: OwnedFd,
    /// A file in memory that holds a copy of the sample database, and that can be sealed.
    pub sealable_database_memfd: OwnedFd,
    /// A Unix datagram socket that is not connected.
    pub unconnected_socket: OwnedFd,
    /// The address of a scratch socket, which a probe tries to reach.
    pub peer_address: UnixAddr,
    /// The scratch socket that a probe tries to reach. It is kept so that its address stays bound.
    _peer_socket: UnixDatagram,
    /// The process id of an idle process, which a probe tries to trace or kill.
    pub idle_process: Pid,
}

/// Creates a temporary folder for the scratch files of `verify`.
pub fn create_scratch_folder() -> io::Result<TempDir> {
    tempfile::Builder::new().prefix("shop-sql-verify-").tempdir().map_err(|cause| {
        io::Error::other(format!("cannot make a scratch folder (set TMPDIR): {cause}"))
    })
}

/// The path of the scratch export folder that belongs to the folder of a scratch database.
pub fn export_folder_beside(database_folder: &Path) -> PathBuf {
    database_folder.with_file_name("exports")
}

impl FixtureFactory<'_> {
    /// Creates the scratch files, the sockets and the idle process for one forbidden operation.
    pub fn create_fixture(self, open_mode: DatabaseOpenMode) -> io::Result<ProbeFixture> {
        let temporary_folder = tempfile::tempdir_in(self.scratch_folder)?;
        let database_folder = temporary_folder.path().join("data");
        let database_path = database_folder.join("shop.db");
        let unrelated_path = temporary_folder.path().join("unrelated");
        fs::create_dir(&database_folder)?;
        fs::write(&database_path, self.sample)?;
        fs::write(&unrelated_path, "unrelated")?;
        let export_folder = export_folder_beside(&database_folder);
        let earlier_export_path = export_folder.join("earlier.csv");
        fs::create_dir(&export_folder)?;
        fs::write(&earlier_export_path, "earlier")?;
        symlink(&database_folder, export_folder.join("link"))?;

        let open_database = match open_mode {
            DatabaseOpenMode::ReadOnly => open_read_only(&database_path)?,
            DatabaseOpenMode::ReadWrite => {
                File::options().read(true).write(true).open(&database_path)?.into()
            }
        };
        let proc_path = format!("/proc/self/fd/{}", open_database.as_raw_fd());
        let audit_log_path = temporary_folder.path().join("audit.jsonl");
        let audit_log = File::options().append(true).create(true).open(audit_log_path)?;
        let copy_file = create_empty_copy_file()?;
        write(&copy_file, self.sample)?;

        let peer_socket = UnixDatagram::unbound()?;
        // When a socket is bound to an unnamed address, the kernel chooses an abstract name for it.
        bind(peer_socket.as_raw_fd(), &UnixAddr::new_unnamed())?;

        let to_c_string = |path: &Path| CString::new(path.as_os_str().as_bytes());
        Ok(ProbeFixture {
            database_path: to_c_string(&database_path)?,
            missing_wal_path: to_c_string(&database_folder.join("shop.db-wal"))?,
            unrelated_path: to_c_string(&unrelated_path)?,
            missing_unrelated_path: to_c_string(&temporary_folder.path().join("new.csv"))?,
            earlier_export_path: to_c_string(&earlier_export_path)?,
            missing_export_path: to_c_string(&export_folder.join("new.csv"))?,
            missing_wal_path_through_exports: to_c_string(&export_folder.join("link/shop.db-wal"))?,
            executable_path: to_c_string(&env::current_exe()?)?,
            open_database,
            open_database_proc_path: CString::new(proc_path)?,
            audit_log: audit_log.into(),
            sealable_database_memfd: copy_file,
            unconnected_socket: UnixDatagram::unbound()?.into(),
            peer_address: getsockname(peer_socket.as_raw_fd())?,
            _peer_socket: peer_socket,
            idle_process: start_idle_process()?,
            database_folder,
            _temporary_folder: temporary_folder,
        })
    }
}

impl Drop for ProbeFixture {
    fn drop(&mut self) {
        // The idle process is this process's own child and has not been reaped, so neither killing
        // it nor waiting for it can fail.
        let killed = kill(self.idle_process, Signal::SIGKILL);
        if killed.is_ok() {
            let _ = waitpid(self.idle_process, None);
        }
    }
}

/// Forks a process that does nothing and lets any process trace it, so that only the sandbox can
/// stop a probe from doing that. Returns once the process is ready.
#[allow(unsafe_code)]
fn start_idle_process() -> io::Result<Pid> {
    let (mut ready_reader, ready_writer) = io::pipe()?;
    let pid = process::fork_child(c"shop-sql-idle", move || {
        // SAFETY: this `prctl` takes no memory. It fails on a kernel without the Yama module, and
        // there tracing needs no such permission.
        unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY, 0, 0, 0) };
        // Closing all descriptors closes the pipe too, which tells the parent that the idle process
        // is ready. So the pipe's value must not be dropped as well.
        std::mem::forget(ready_writer);
        let closed = descriptors::close_all_except(&[]);
        if closed.is_err() {
            return 1;
        }
        loop {
            pause();
        }
    })?;
    io::copy(&mut ready_reader, &mut io::sink())?;
    Ok(pid)
}
