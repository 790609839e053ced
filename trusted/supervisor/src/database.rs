//! The database's four files: the only things that the supervisor inspects or opens for a worker.

use std::{
    cell::Cell,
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
use shop_sql_ipc::supervision::{FileId, Part, Refusal, Stamp, Status};
use shop_sql_sandbox::{
    c_library::{lstat, stat},
    descriptors,
};

use crate::{error::StartError, paths};

#[derive(Clone)]
pub struct Database {
    /// As configured, made absolute.
    pub path: PathBuf,
    /// The first digest of the rules' meaning that a child has reported.
    pub pinned: Cell<Option<u64>>,
    /// Whether the database has been seen with contents. `cp` empties its target first, and an empty file is valid.
    had_contents: Cell<bool>,
    /// Where the path led at the start, in the order of `Part::ALL`.
    files: [PathBuf; 4],
    dot_lock: PathBuf,
    /// None if there was no such folder at the start.
    folder_id: Option<FileId>,
    /// What the front holds open, and the keys. Any writable descriptor is a way round Landlock.
    held_elsewhere: Vec<FileId>,
    /// The files of every database that is served, if there are several.
    all_files: Rc<[PathBuf]>,
}

impl Database {
    /// Fails if stdin, stdout or stderr is one of the files.
    pub fn at(path: &Path) -> Result<Self, StartError> {
        let real = paths::real(path);
        let with_suffix = |suffix: &str| {
            let mut name = real.clone().into_os_string();
            name.push(suffix);
            PathBuf::from(name)
        };
        let folder = real
            .parent()
            .and_then(|folder| stat(folder).ok())
            .filter(|folder| kind(folder) == libc::S_IFDIR);
        let mut database = Self {
            path: path.into(),
            pinned: Cell::new(None),
            had_contents: Cell::new(false),
            files: Part::ALL.map(|part| with_suffix(part.suffix())),
            dot_lock: with_suffix(".lock"),
            folder_id: folder.as_ref().map(FileId::of),
            held_elsewhere: Vec::new(),
            all_files: Rc::default(),
        };
        database.keep_apart(io::stderr(), "stderr").map_err(|_| StartError::Silently)?;
        database.keep_apart(io::stdout(), "stdout")?;
        database.keep_apart(io::stdin(), "stdin")?;
        Ok(database)
    }

    /// Fails if the descriptor is on one of the files. A file that becomes it later is refused then.
    pub fn keep_apart(&mut self, descriptor: impl AsFd, name: &str) -> Result<(), StartError> {
        let held = id_of(descriptor)?;
        let is_held = |file: &&Path| {
            stat(file).is_ok_and(|file| kind(&file) == libc::S_IFREG && FileId::of(&file) == held)
        };
        if let Some(file) = self.files().find(is_held) {
            return Err(format!(
                "{name} is {}, which could then be written. Redirect it elsewhere.",
                file.display()
            )
            .into());
        }
        self.held_elsewhere.push(held);
        Ok(())
    }

    /// From here on, a file that comes to belong to two of them is refused to both.
    pub fn introduce(databases: &mut [Option<Self>]) {
        let files = databases.iter().flatten().flat_map(|database| database.files.clone());
        let all_files: Rc<[PathBuf]> = files.collect();
        if databases.len() > 1 {
            for database in databases.iter_mut().flatten() {
                database.all_files = Rc::clone(&all_files);
            }
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(PathBuf::as_path)
    }

    pub fn folder(&self) -> Option<&Path> {
        self.folder_id.and(self.file(Part::Database).parent())
    }

    pub fn status(&self) -> Result<Status, (Part, Refusal)> {
        let side_file = |part| match self.inspect(part) {
            // A name can be too long to take a suffix, and then no such file can exist.
            Err(Refusal::Os(libc::ENOENT | libc::ENAMETOOLONG)) => Ok(None),
            other => other.map(Some).map_err(|refusal| (part, refusal)),
        };
        Ok(Status {
            database: self.inspect(Part::Database).map_err(|refusal| (Part::Database, refusal))?,
            wal: side_file(Part::Wal)?,
            shm: side_file(Part::Shm)?,
            journal: side_file(Part::Journal)?,
            is_dot_locked: lstat(&self.dot_lock).is_ok_and(|lock| kind(&lock) == libc::S_IFDIR),
        })
    }

    pub fn open(&self, part: Part) -> Result<OwnedFd, Refusal> {
        // Landlock's rule is tied to the folder itself, not to its name.
        match stat(self.folder().ok_or(Refusal::FolderWasMissing)?) {
            Ok(folder) if Some(FileId::of(&folder)) == self.folder_id => {}
            Ok(_) | Err(Errno::ENOENT) => return Err(Refusal::Moved),
            Err(errno) => return Err(os(errno)),
        }
        // Before, so that no device is ever opened, and after, in case the name was swapped between.
        self.inspect(part)?;
        let file = open_read_only(self.file(part)).map_err(os)?;
        self.accept(part, &descriptors::status(&file).map_err(|_| Refusal::Os(libc::EIO))?)?;
        Ok(file)
    }

    fn file(&self, part: Part) -> &Path {
        &self.files[part as usize]
    }

    fn inspect(&self, part: Part) -> Result<Stamp, Refusal> {
        let file = lstat(self.file(part));
        if part == Part::Database {
            let became_a_link = file.is_ok_and(|file| kind(&file) == libc::S_IFLNK);
            // Twice, since a rename between two looks makes them differ once.
            if became_a_link || (self.path_leads_elsewhere() && self.path_leads_elsewhere()) {
                return Err(stat(&self.path).map_or_else(os, |_| Refusal::Moved));
            }
        }
        self.accept(part, &file.map_err(os)?)
    }

    fn path_leads_elsewhere(&self) -> bool {
        let real = self.file(Part::Database);
        let id = |file| FileId::of(&file);
        self.path != real && stat(&self.path).map(id) != lstat(real).map(id)
    }

    fn accept(&self, part: Part, file: &FileStat) -> Result<Stamp, Refusal> {
        if kind(file) != libc::S_IFREG {
            Err(Refusal::NotARegularFile)
        } else if part != Part::Database && file.st_nlink > 1 {
            Err(Refusal::HardLinked)
        } else if self.held_elsewhere.contains(&FileId::of(file)) {
            Err(Refusal::WritableElsewhere)
        } else if file.st_nlink > 1 && self.served_names_of(FileId::of(file)) > 1 {
            // No symlink is followed, so a file with one link has one name.
            Err(Refusal::ServedTwice)
        } else if part == Part::Database
            && self.had_contents.replace(self.had_contents.get() || file.st_size > 0)
            && file.st_size == 0
        {
            Err(Refusal::Emptied)
        } else {
            Ok(Stamp::of(file))
        }
    }

    fn served_names_of(&self, id: FileId) -> usize {
        self.all_files
            .iter()
            .filter(|name| lstat(name.as_path()).is_ok_and(|file| FileId::of(&file) == id))
            .count()
    }
}

/// The supervisor's seccomp list allows exactly these flags.
pub fn open_read_only(path: &Path) -> nix::Result<OwnedFd> {
    open(path, OFlag::O_RDONLY | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK, Mode::empty())
}

pub fn id_of(descriptor: impl AsFd) -> io::Result<FileId> {
    descriptors::status(descriptor).map(|file| FileId::of(&file))
}

fn kind(file: &FileStat) -> libc::mode_t {
    file.st_mode & libc::S_IFMT
}

fn os(errno: Errno) -> Refusal {
    Refusal::Os(errno as i32)
}
