//! Inspects and opens a database's four files, which are the only files that a child can ask for.
//!
//! The four are the **main file**, and the **side files** that SQLite keeps beside it: `-wal`,
//! `-shm` and `-journal`. Their paths are fixed at the start, with symlinks resolved. Every request
//! checks again that a path still names a file that is safe to hand over.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    io,
    os::fd::{AsFd, OwnedFd},
    path::{Path, PathBuf},
    rc::Rc,
};

use nix::{
    errno::Errno,
    fcntl::{OFlag, open},
    sys::stat::{FileStat, Mode},
};
use shop_sql_ipc::supervision::{
    DatabaseFileKind, DatabaseFilesStatus, FileId, FileRefusal, FileStamp,
};
use shop_sql_sandbox::{
    c_library::{lstat, stat},
    descriptors,
};

use crate::{error::StartError, paths};

/// A database that the supervisor serves: the paths of its files, and what the supervisor must
/// remember to decide whether a file may be handed to a child.
#[derive(Clone)]
pub struct ServedDatabase {
    /// The database's path as it was configured, made absolute. It may lead through symlinks.
    pub configured_path: PathBuf,
    /// For each group of the policy's rules, the first digest that a child reported of what their
    /// names refer to.
    first_rules_digests: RefCell<BTreeMap<u16, u64>>,
    /// Whether the main file has ever been seen with contents. An empty file is a valid database,
    /// but `cp` also empties its target before it writes.
    has_had_contents: Cell<bool>,
    /// The paths of the main, `-wal`, `-shm` and `-journal` files, with the symlinks resolved as
    /// they were at the start.
    file_paths: [PathBuf; 4],
    /// The path of the folder `DATABASE.lock`, which some programs create to lock the database.
    dot_lock_path: PathBuf,
    /// The device and inode of the database's folder at the start, or `None` if it did not exist.
    folder_id: Option<FileId>,
    /// The files that must never be served as this database's: the standard streams, the audit log
    /// and the keys. The front holds some of those open, and can write them despite Landlock.
    excluded_files: Vec<FileId>,
    /// The paths of the files of all served databases. The list is empty if only one is served.
    all_served_paths: Rc<[PathBuf]>,
}

impl ServedDatabase {
    /// Fixes the paths of the files of the database at `path`, which need not exist yet. Fails if
    /// stdin, stdout or stderr is one of those files.
    pub fn at_path(path: &Path) -> Result<Self, StartError> {
        let real_path = paths::resolve_symlinks(path);
        let with_suffix = |suffix: &str| {
            let mut name = real_path.clone().into_os_string();
            name.push(suffix);
            PathBuf::from(name)
        };
        let folder_id = match real_path.parent().map(stat) {
            Some(Ok(folder)) if file_type(&folder) == libc::S_IFDIR => {
                Some(FileId::from_stat(&folder))
            }
            _ => None,
        };
        let mut database = Self {
            configured_path: path.into(),
            first_rules_digests: RefCell::default(),
            has_had_contents: Cell::new(false),
            file_paths: DatabaseFileKind::ALL.map(|kind| with_suffix(kind.suffix())),
            dot_lock_path: with_suffix(".lock"),
            folder_id,
            excluded_files: Vec::new(),
            all_served_paths: Rc::default(),
        };
        database
            .exclude_open_file(io::stderr(), "stderr")
            .map_err(|_| StartError::StderrIsDatabase)?;
        database.exclude_open_file(io::stdout(), "stdout")?;
        database.exclude_open_file(io::stdin(), "stdin")?;
        Ok(database)
    }

    /// Makes sure that an open file, such as stdout or the audit log, is never served as one of
    /// this database's files. Fails if it is one already, and `name` then names it in the message.
    /// If it becomes one later, requests for that file are refused.
    pub fn exclude_open_file(
        &mut self,
        open_file: impl AsFd,
        name: &str,
    ) -> Result<(), StartError> {
        let excluded_id = file_id_of_descriptor(open_file)?;
        for path in self.file_paths() {
            let Ok(metadata) = stat(path) else { continue };
            if file_type(&metadata) == libc::S_IFREG && FileId::from_stat(&metadata) == excluded_id
            {
                return Err(StartError::Message(format!(
                    "{name} is {}, which could then be written. Redirect it elsewhere.",
                    path.display()
                )));
            }
        }
        self.excluded_files.push(excluded_id);
        Ok(())
    }

    /// Tells each of several served databases the paths of all their files. If a hard link later
    /// makes one file belong to two of the databases, that file is then refused to both.
    pub fn share_served_paths(databases: &mut [Option<Self>]) {
        if databases.len() <= 1 {
            return;
        }
        let all_served_paths: Rc<[PathBuf]> =
            databases.iter().flatten().flat_map(|database| database.file_paths.clone()).collect();
        for database in databases.iter_mut().flatten() {
            database.all_served_paths = Rc::clone(&all_served_paths);
        }
    }

    /// The paths of the database's main, `-wal`, `-shm` and `-journal` files, which need not exist.
    pub fn file_paths(&self) -> impl Iterator<Item = &Path> {
        self.file_paths.iter().map(PathBuf::as_path)
    }

    /// The folder that holds the database's files, or `None` if it did not exist at the start.
    pub fn folder(&self) -> Option<&Path> {
        match self.folder_id {
            Some(_) => self.path_of(DatabaseFileKind::Database).parent(),
            None => None,
        }
    }

    /// Keeps `digest` if it is the first digest of a group of rules' meaning that a child has reported
    /// for this database. Returns the first digest.
    pub fn keep_first_rules_digest(&self, group: u16, digest: u64) -> u64 {
        *self.first_rules_digests.borrow_mut().entry(group).or_insert(digest)
    }

    /// Reads the identity, size and change time of each of the database's files. The error names
    /// the first file that may not be served, and why.
    pub fn inspect_files(&self) -> Result<DatabaseFilesStatus, (DatabaseFileKind, FileRefusal)> {
        let main_file = self
            .inspect_file(DatabaseFileKind::Database)
            .map_err(|refusal| (DatabaseFileKind::Database, refusal))?;
        let wal = self.inspect_side_file(DatabaseFileKind::Wal)?;
        let shm = self.inspect_side_file(DatabaseFileKind::Shm)?;
        let journal = self.inspect_side_file(DatabaseFileKind::Journal)?;
        let dot_lock = lstat(&self.dot_lock_path);
        let is_dot_locked = dot_lock.is_ok_and(|lock| file_type(&lock) == libc::S_IFDIR);
        Ok(DatabaseFilesStatus { database: main_file, wal, shm, journal, is_dot_locked })
    }

    /// Opens one of the database's files for reading only, if that file may be given to a child.
    pub fn open_file(&self, kind: DatabaseFileKind) -> Result<OwnedFd, FileRefusal> {
        self.check_folder_is_unmoved()?;
        // The path is checked before it is opened, so that no device is ever opened.
        self.inspect_file(kind)?;
        let file = open_read_only(self.path_of(kind)).map_err(refusal_from_errno)?;
        // The open file is checked too, in case its name was swapped after the first check.
        let metadata = descriptors::fstat(&file).map_err(|_| FileRefusal::Os(libc::EIO))?;
        self.check_file_may_be_served(kind, &metadata)?;
        Ok(file)
    }

    /// The path of one of the database's four files.
    fn path_of(&self, kind: DatabaseFileKind) -> &Path {
        &self.file_paths[kind as usize]
    }

    /// Fails unless the path of the database's folder names the same folder as at the start.
    /// Landlock's rule is tied to the folder itself, and not to its name.
    fn check_folder_is_unmoved(&self) -> Result<(), FileRefusal> {
        let folder = self.folder().ok_or(FileRefusal::FolderWasMissing)?;
        match stat(folder) {
            Ok(metadata) if Some(FileId::from_stat(&metadata)) == self.folder_id => Ok(()),
            Ok(_) | Err(Errno::ENOENT) => Err(FileRefusal::Moved),
            Err(errno) => Err(refusal_from_errno(errno)),
        }
    }

    /// Reads the identity, size and change time of the `-wal`, `-shm` or `-journal` file. Returns
    /// `None` if that file does not exist.
    fn inspect_side_file(
        &self,
        kind: DatabaseFileKind,
    ) -> Result<Option<FileStamp>, (DatabaseFileKind, FileRefusal)> {
        let inspected = self.inspect_file(kind);
        match inspected {
            Ok(stamp) => Ok(Some(stamp)),
            // A database's name can be too long to take a suffix, and then no side file can exist.
            Err(FileRefusal::Os(libc::ENOENT | libc::ENAMETOOLONG)) => Ok(None),
            Err(refusal) => Err((kind, refusal)),
        }
    }

    /// Reads the identity, size and change time of one of the database's files, without opening it.
    /// Fails if the file is missing or may not be served.
    fn inspect_file(&self, kind: DatabaseFileKind) -> Result<FileStamp, FileRefusal> {
        let metadata = lstat(self.path_of(kind));
        if kind == DatabaseFileKind::Database {
            let became_a_symlink = metadata.is_ok_and(|file| file_type(&file) == libc::S_IFLNK);
            if became_a_symlink || self.configured_path_leads_elsewhere() {
                return match stat(&self.configured_path) {
                    Ok(_) => Err(FileRefusal::Moved),
                    Err(errno) => Err(refusal_from_errno(errno)),
                };
            }
        }
        let metadata = metadata.map_err(refusal_from_errno)?;
        self.check_file_may_be_served(kind, &metadata)?;
        Ok(FileStamp::from_stat(&metadata))
    }

    /// Whether a symlink in the database's configured path has changed, so that the path leads to
    /// another file than the main file that it led to at the start.
    fn configured_path_leads_elsewhere(&self) -> bool {
        let real_path = self.path_of(DatabaseFileKind::Database);
        if self.configured_path == real_path {
            return false;
        }
        // A file that is renamed into place between the two look-ups makes them differ once. So
        // only a difference that is seen twice counts.
        for _ in 0..2 {
            let configured_file = stat(&self.configured_path).map(|file| FileId::from_stat(&file));
            let real_file = lstat(real_path).map(|file| FileId::from_stat(&file));
            if configured_file == real_file {
                return false;
            }
        }
        true
    }

    /// Fails if the file with this metadata may not be served as the database's file of this kind.
    /// For a main file that is not empty, the function also records that it has had contents.
    fn check_file_may_be_served(
        &self,
        kind: DatabaseFileKind,
        metadata: &FileStat,
    ) -> Result<(), FileRefusal> {
        let id = FileId::from_stat(metadata);
        let has_several_links = metadata.st_nlink > 1;
        if file_type(metadata) != libc::S_IFREG {
            return Err(FileRefusal::NotARegularFile);
        }
        if kind != DatabaseFileKind::Database && has_several_links {
            return Err(FileRefusal::HardLinked);
        }
        if self.excluded_files.contains(&id) {
            return Err(FileRefusal::WritableElsewhere);
        }
        // No symlink is followed, so only a file with several hard links can have two served paths.
        if has_several_links && self.count_served_paths_of(id) > 1 {
            return Err(FileRefusal::ServedTwice);
        }
        if kind == DatabaseFileKind::Database {
            if metadata.st_size > 0 {
                self.has_had_contents.set(true);
            } else if self.has_had_contents.get() {
                return Err(FileRefusal::Emptied);
            }
        }
        Ok(())
    }

    /// How many of the paths of all served databases' files name the file with this id.
    fn count_served_paths_of(&self, id: FileId) -> usize {
        self.all_served_paths
            .iter()
            .filter(|path| lstat(path).is_ok_and(|metadata| FileId::from_stat(&metadata) == id))
            .count()
    }
}

/// Opens a file for reading only, without following a symlink in the path's last part and without
/// blocking. The supervisor's seccomp list allows `openat` with exactly these flags.
pub fn open_read_only(path: &Path) -> nix::Result<OwnedFd> {
    open(path, OFlag::O_RDONLY | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK, Mode::empty())
}

/// The device and inode of the file that a descriptor is open on.
pub fn file_id_of_descriptor(descriptor: impl AsFd) -> io::Result<FileId> {
    let metadata = descriptors::fstat(descriptor)?;
    Ok(FileId::from_stat(&metadata))
}

/// The bits of a file's mode that give its type, such as `S_IFREG` for a regular file.
fn file_type(metadata: &FileStat) -> libc::mode_t {
    metadata.st_mode & libc::S_IFMT
}

/// Converts a failed system call's error number into the reason why a file is not handed over.
fn refusal_from_errno(errno: Errno) -> FileRefusal {
    FileRefusal::Os(errno as i32)
}
