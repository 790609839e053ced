//! The things that are timed: MCP servers and DuckDB's shell over stdio, and rusqlite in this process.

use std::{
    env, fs,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
    sync::mpsc::{RecvTimeoutError, channel},
    thread,
    time::{Duration, Instant},
};

use rusqlite::{Connection, types::Value};
use serde_json::json;

const POLICY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/speed/policy.toml");

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Ours,
    Rusqlite,
    McpSqlite,
    Toolbox,
    /// No MCP server, and so no peer: it shows what a columnar engine makes of the same file.
    DuckDb,
}

impl Kind {
    /// A peer counts as installed if a program of its name is on the `PATH`.
    pub fn installed() -> Vec<Self> {
        let path = env::var_os("PATH").unwrap_or_default();
        let is_there =
            |peer: &Self| env::split_paths(&path).any(|folder| folder.join(peer.name()).is_file());
        [Self::Ours, Self::Rusqlite]
            .into_iter()
            .chain([Self::McpSqlite, Self::Toolbox, Self::DuckDb].into_iter().filter(is_there))
            .collect()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ours => "shop-sql-mcp",
            Self::Rusqlite => "rusqlite",
            Self::McpSqlite => "mcp-sqlite",
            Self::Toolbox => "toolbox",
            Self::DuckDb => "duckdb",
        }
    }
}

pub enum Contender {
    Library(Connection),
    Server(Server),
}

pub struct Server {
    kind: Kind,
    process: Child,
    replies: BufReader<ChildStdout>,
    last_id: u64,
}

impl Contender {
    pub fn start(kind: Kind, db: &Path) -> Self {
        Self::launch(kind, db, Path::new(POLICY))
    }

    /// This server, under a policy with this text.
    pub fn under(policy: &str, db: &Path) -> Self {
        let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("policy.toml");
        fs::write(&file, policy).expect("the folder is writable");
        Self::launch(Kind::Ours, db, &file)
    }

    /// Sends a query, and does not wait for it.
    pub fn begin(&mut self, sql: &str) {
        if let Self::Server(server) = self {
            let params = json!({ "name": "query_database", "arguments": { "sql": sql } });
            server.write(&format!(
                "{}\n",
                json!({ "jsonrpc": "2.0", "id": 0, "method": "tools/call", "params": params })
            ));
        }
    }

    fn launch(kind: Kind, db: &Path, policy: &Path) -> Self {
        let mut command = Command::new(if kind == Kind::Ours {
            env!("CARGO_BIN_EXE_shop-sql-mcp")
        } else {
            kind.name()
        });
        match kind {
            Kind::Rusqlite => return Self::Library(Connection::open(db).expect("the file opens")),
            Kind::Ours => command.arg("--db").arg(db).arg("--policy").arg(policy),
            Kind::McpSqlite => command.arg("--db").arg(db),
            Kind::Toolbox => {
                let words = [
                    "--prebuilt",
                    "sqlite",
                    "--stdio",
                    "--disable-version-check",
                    "--disable-reload",
                ];
                command.args(words).env("SQLITE_DATABASE", db)
            }
            Kind::DuckDb => {
                let path = db.display().to_string().replace('\'', "''");
                let attach = format!("ATTACH '{path}' AS shop (TYPE sqlite, READ_ONLY); USE shop");
                command.args(["-csv", "-bail", "-cmd", "SET threads = 2", "-cmd", &attach])
            }
        };
        command
            .current_dir(env!("CARGO_TARGET_TMPDIR"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut process = command.spawn().expect("the server starts");
        let replies =
            BufReader::with_capacity(1 << 20, process.stdout.take().expect("it is piped"));
        let mut server = Server { kind, process, replies, last_id: 0 };
        if kind == Kind::DuckDb {
            return Self::Server(server);
        }
        let client = json!({ "name": "bench", "version": "1" });
        server.request(
            "initialize",
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }),
        );
        server.write("{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n");
        Self::Server(server)
    }

    /// Fetches up to 500 rows, or the 100 at `offset`. A reply without `expected` ends the benchmark.
    pub fn query(&mut self, sql: &str, offset: Option<u64>, expected: &str) -> Duration {
        let paged = offset.map_or(sql.into(), |offset| format!("{sql} LIMIT 100 OFFSET {offset}"));
        let (reply, time) = match self {
            Self::Library(db) => {
                let started = Instant::now();
                let values = all_values(db, &paged).expect("the query runs");
                let time = started.elapsed();
                (values.iter().map(crate::data::text).collect::<Vec<_>>().join(","), time)
            }
            Self::Server(shell) if shell.kind == Kind::DuckDb => {
                shell.statement(&paged.replace(" NOT INDEXED", ""))
            }
            Self::Server(server) => {
                let limit = if offset.is_some() { 100 } else { 500 };
                let (tool, arguments) = match server.kind {
                    Kind::McpSqlite => ("query", json!({ "query": paged })),
                    Kind::Toolbox => ("execute_sql", json!({ "sql": paged })),
                    _ => {
                        ("query_database", json!({ "sql": sql, "limit": limit, "offset": offset }))
                    }
                };
                server.request("tools/call", json!({ "name": tool, "arguments": arguments }))
            }
        };
        assert!(reply.contains(expected), "{sql} gave {reply:.300}");
        time
    }

    /// A field of a `/proc` file, summed over the server's processes.
    pub fn mebibytes(&self, file: &str, field: &str) -> f64 {
        self.id().map_or(0.0, |pid| family_mebibytes(pid, file, field))
    }

    pub fn peak_private_mebibytes(&mut self, work: impl FnOnce(&mut Self)) -> f64 {
        let (pid, (working, done)) = (self.id(), channel::<()>());
        let sampler = thread::spawn(move || {
            let mut peak = 0.0_f64;
            while done.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                peak = peak.max(pid.map_or(0.0, |pid| family_mebibytes(pid, "status", "RssAnon:")));
            }
            peak
        });
        work(self);
        drop(working);
        sampler.join().expect("sampling does not panic")
    }

    fn id(&self) -> Option<u32> {
        if let Self::Server(server) = self { Some(server.process.id()) } else { None }
    }
}

impl Server {
    fn write(&mut self, line: &str) {
        self.process
            .stdin
            .as_mut()
            .expect("it is piped")
            .write_all(line.as_bytes())
            .expect("the server reads");
    }

    fn request(&mut self, method: &str, params: serde_json::Value) -> (String, Duration) {
        self.last_id += 1;
        let line = format!(
            "{}\n",
            json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params })
        );
        let (mut reply, started) = (String::new(), Instant::now());
        self.write(&line);
        self.replies.read_line(&mut reply).expect("the server replies");
        (reply, started.elapsed())
    }

    /// For a shell, whose output has no end but the one that it is asked to print.
    fn statement(&mut self, sql: &str) -> (String, Duration) {
        let (mut rows, started) = (String::new(), Instant::now());
        self.write(&format!("{sql};\n.print END\n"));
        while !rows.ends_with("END\n") {
            let length = self.replies.read_line(&mut rows).expect("the shell prints text");
            assert!(length > 0, "DuckDB ended. Has its sqlite extension been installed?");
        }
        (rows, started.elapsed())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn all_values(db: &Connection, sql: &str) -> rusqlite::Result<Vec<Value>> {
    let mut statement = db.prepare(sql)?;
    let (width, mut values) = (statement.column_count(), Vec::new());
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next()? {
        for column in 0..width {
            values.push(row.get(column)?);
        }
    }
    Ok(values)
}

fn family_mebibytes(parent: u32, file: &str, field: &str) -> f64 {
    let number = |pid: u32, file: &str, field: &str| -> Option<u32> {
        let text = fs::read_to_string(format!("/proc/{pid}/{file}")).ok()?;
        text.lines()
            .find_map(|line| line.strip_prefix(field))?
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    };
    let all = fs::read_dir("/proc")
        .expect("this is Linux")
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let family = all.filter(|&pid| {
        pid == parent || pid > parent && number(pid, "status", "PPid:") == Some(parent)
    });
    // Only root may read the memory map of a process that forbids debugging.
    family.map(|pid| number(pid, file, field).map_or(f64::NAN, f64::from)).sum::<f64>() / 1024.0
}
