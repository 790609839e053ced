//! A folder for one test's files. `data/` holds only databases, so that a stray file shows.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use rusqlite::{Connection, types::ValueRef};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::{PATIENCE, Server, Value, both_kinds};

pub const BINARY: &str = env!("CARGO_BIN_EXE_shop-sql-mcp");
pub const SHOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/shop.db");

pub struct Scratch {
    _folder: TempDir,
    pub root: PathBuf,
    pub db: PathBuf,
}

impl Scratch {
    /// With no database yet.
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir(root.join("data")).unwrap();
        Self { db: root.join("data/test.db"), root, _folder: folder }
    }

    pub fn with(script: &str) -> Self {
        let scratch = Self::new();
        scratch.execute(script);
        scratch
    }

    pub fn shop() -> Self {
        let scratch = Self::new();
        fs::copy(SHOP, &scratch.db).unwrap();
        scratch
    }

    pub fn execute(&self, script: &str) {
        connect(&self.db).execute_batch(script).unwrap();
    }

    pub fn side_file(&self, suffix: &str) -> PathBuf {
        format!("{}{suffix}", self.db.display()).into()
    }

    /// The binary, on this database and under `policy`, as `completed` leaves that.
    pub fn command(&self, policy: &str) -> Command {
        let file = self.root.join("policy.toml");
        fs::write(&file, completed(policy)).unwrap();
        let mut command = bare_command(BINARY);
        command.arg("--db").arg(&self.db).arg("--policy").arg(file).current_dir(&self.root);
        command
    }

    pub fn serve(&self, policy: &str) -> Server {
        Server::start(&mut self.command(policy))
    }

    pub fn run(&self, policy: &str, words: &[&str]) -> Ran {
        run(self.command(policy).args(words))
    }

    pub fn export(&self, policy: &str) -> Vec<u8> {
        let output = self.command(policy).args(["policy", "export"]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    /// Makes a key beside the policy.
    pub fn key(&self, name: &str, bytes: &[u8]) -> PathBuf {
        let path = self.root.join(name);
        fs::write(&path, bytes).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        path
    }

    /// Every file in `data/`: its hash, and the time that any change to it would set.
    pub fn fingerprint(&self) -> BTreeMap<PathBuf, ([u8; 32], i64, i64)> {
        let files =
            fs::read_dir(self.root.join("data")).unwrap().map(|entry| entry.unwrap().path());
        let print = |file: PathBuf| {
            let hash = Sha256::digest(fs::read(&file).unwrap()).into();
            let status = fs::metadata(&file).unwrap();
            (file, (hash, status.ctime(), status.ctime_nsec()))
        };
        files.map(print).collect()
    }
}

/// A policy that states its version stays as it is. Unless it says otherwise, any other hides live, and shows
/// every table that it does not hide.
pub fn completed(policy: &str) -> String {
    if policy.starts_with("version") {
        return policy.into();
    }
    let unless_stated = |(key, value): (&str, &str)| match policy.contains(&format!("access.{key}"))
    {
        true => String::new(),
        false => format!("access.{key} = '{value}'\n"),
    };
    format!(
        "version = 2\n{}{policy}",
        [("tables", "all"), ("hiding", "live")].map(unless_stated).concat()
    )
}

pub fn bare_command(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_remove("DATABASE_PATH").env_remove("SHOP_DB_PATH").stdin(Stdio::null());
    command
}

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        status: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

pub fn connect(path: &Path) -> Connection {
    let db = Connection::open(path).unwrap();
    db.busy_timeout(PATIENCE).unwrap();
    db.execute_batch("PRAGMA synchronous = OFF").unwrap();
    db
}

/// The rows as SQLite itself gives them.
pub fn direct(db: &Connection, sql: &str) -> Value {
    let mut statement = db.prepare(sql).unwrap();
    let width = statement.column_count();
    let cell = |value: ValueRef| match value {
        ValueRef::Integer(integer) => Value::from(integer),
        ValueRef::Real(real) => real.into(),
        ValueRef::Text(text) => str::from_utf8(text).unwrap().into(),
        ValueRef::Null | ValueRef::Blob(_) => Value::Null,
    };
    let mut rows = statement.raw_query();
    let mut all = Vec::new();
    while let Some(row) = rows.next().unwrap() {
        all.push((0..width).map(|column| cell(row.get_ref_unwrap(column))).collect::<Value>());
    }
    all.into()
}

/// With no rules, and under each kind of hiding with a rule on `ruled`.
pub fn every_way(scratch: &Scratch, ruled: &str) -> Vec<Server> {
    let rule = format!(
        "access.tools = ['query_database', 'describe_table', 'list_tables', 'profile_table', 'get_database_schema']\ntables.{ruled}.rows = '1'"
    );
    [String::new()]
        .into_iter()
        .chain(both_kinds(&rule))
        .map(|policy| scratch.serve(&policy))
        .collect()
}
