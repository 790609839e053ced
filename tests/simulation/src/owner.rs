//! The owner's process: a plain SQLite connection with no busy timeout, which does what it is told.
//!
//! It must be a process of its own, since closing any descriptor of a file ends all of a process's
//! POSIX locks on it.
#![allow(unsafe_code)]

use std::{
    env,
    ffi::{c_int, c_void},
    io::{self, BufRead, BufReader, Write},
    path::PathBuf,
    process::{Child, ChildStdout, Command, ExitCode, Stdio},
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    time::Duration,
};

use rusqlite::{
    Connection, ErrorCode,
    backup::{Backup, StepResult},
    ffi,
};
use serde::{Deserialize, Serialize};

/// The argument that makes this program the owner.
pub const COMMAND_WORD: &str = "owner";

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    Open(PathBuf),
    Close,
    /// Runs statements. With a number above 0, it stops before that write to a file, and says `Paused`.
    Run {
        sql: String,
        pause_at_write: u32,
    },
    /// Goes on after `Paused`.
    Continue,
    /// Overwrites the database with another through the backup API. With `keeps_cookie`, it then puts
    /// the schema cookie back, as a tool that syncs pages would leave it.
    Restore {
        from: PathBuf,
        keeps_cookie: bool,
    },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Done,
    Paused,
    /// A reader's lock was in the way. The owner has rolled back.
    Busy,
    /// The owner's own open statement was in the way, as can happen to a checkpoint.
    Skipped,
    Failed(String),
}

/// The simulation's end of the owner's process. Dropping it kills the process.
pub struct Owner {
    process: Child,
    outcomes: BufReader<ChildStdout>,
}

impl Owner {
    pub fn start() -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        let mut process =
            command.arg(COMMAND_WORD).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { outcomes: BufReader::new(process.stdout.take().unwrap()), process }
    }

    /// Gives an order, and waits for its outcome.
    pub fn order(&mut self, order: &Order) -> Outcome {
        let line = serde_json::to_string(order).unwrap() + "\n";
        self.process.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
        let mut reply = String::new();
        self.outcomes.read_line(&mut reply).unwrap();
        serde_json::from_str(&reply).expect("the owner answers")
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

/// The body of the owner's process.
pub fn serve() -> ExitCode {
    intercept_writes();
    let mut connection = None;
    while let Some(order) = next_order() {
        let outcome = match obey(order, &mut connection) {
            Ok(outcome) => outcome,
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
                Outcome::Busy
            }
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseLocked) => {
                Outcome::Skipped
            }
            Err(error) => Outcome::Failed(error.to_string()),
        };
        WRITES_UNTIL_PAUSE.store(0, SeqCst);
        if let Some(db) = &connection
            && outcome == Outcome::Busy
            && !db.is_autocommit()
        {
            db.execute_batch("ROLLBACK").unwrap();
        }
        report(&outcome);
    }
    ExitCode::SUCCESS
}

fn obey(order: Order, connection: &mut Option<Connection>) -> rusqlite::Result<Outcome> {
    match order {
        Order::Open(path) => {
            let db = connection.insert(Connection::open(path)?);
            db.busy_timeout(Duration::ZERO)?;
        }
        Order::Close => *connection = None,
        Order::Run { sql, pause_at_write } => {
            WRITES_UNTIL_PAUSE.store(pause_at_write, SeqCst);
            connection.as_ref().expect("it is open").execute_batch(&sql)?;
        }
        Order::Restore { from, keeps_cookie } => {
            let db = connection.as_mut().expect("it is open");
            let cookie: i64 = db.pragma_query_value(None, "schema_version", |row| row.get(0))?;
            let progress = Backup::new(&Connection::open(from)?, db)?.step(-1)?;
            if progress != StepResult::Done {
                return Ok(Outcome::Busy);
            }
            if keeps_cookie {
                db.pragma_update(None, "schema_version", cookie)?;
            }
        }
        Order::Continue => panic!("the owner is not paused"),
    }
    Ok(Outcome::Done)
}

fn next_order() -> Option<Order> {
    let mut line = String::new();
    io::stdin().read_line(&mut line).ok()?;
    serde_json::from_str(&line).ok()
}

fn report(outcome: &Outcome) {
    println!("{}", serde_json::to_string(outcome).unwrap());
}

/// Zero if no pause is wanted.
static WRITES_UNTIL_PAUSE: AtomicU32 = AtomicU32::new(0);

/// Has SQLite's own file layer call `write_or_pause` for each write.
fn intercept_writes() {
    type Pwrite = unsafe extern "C" fn(c_int, *const c_void, usize, i64) -> isize;
    // SAFETY: the built-in file layer exists, and calls the replacement with the arguments of `pwrite`.
    unsafe {
        let vfs = ffi::sqlite3_vfs_find(c"unix".as_ptr());
        let replacement = std::mem::transmute::<Pwrite, unsafe extern "C" fn()>(write_or_pause);
        for name in [c"pwrite", c"pwrite64"] {
            assert_eq!(
                (*vfs).xSetSystemCall.unwrap()(vfs, name.as_ptr(), Some(replacement)),
                ffi::SQLITE_OK
            );
        }
    }
}

unsafe extern "C" fn write_or_pause(
    file: c_int,
    bytes: *const c_void,
    length: usize,
    offset: i64,
) -> isize {
    let writes_left = WRITES_UNTIL_PAUSE.load(SeqCst);
    WRITES_UNTIL_PAUSE.store(writes_left.saturating_sub(1), SeqCst);
    if writes_left == 1 {
        report(&Outcome::Paused);
        assert!(matches!(next_order(), Some(Order::Continue)));
    }
    // SAFETY: these are SQLite's own arguments for this call.
    unsafe { libc::pwrite(file, bytes, length, offset) }
}
