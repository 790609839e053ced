//! A running service, and a raw HTTP client for it.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    os::unix::fs::{MetadataExt, PermissionsExt},
    process::{Child, Command},
};

use nix::sys::signal::Signal;
use sha2::{Digest, Sha256};

use crate::support::*;

pub const URL: &str = "https://data.example.com/mcp";
pub const SALES: &str = "PRAGMA journal_mode = WAL; CREATE TABLE sales (tenant INT, label); INSERT INTO sales VALUES (1, 'one'), (2, 'two');";
pub const ROLE: &str = "version = 2\ndatabase.path = 'data/test.db'\nvariables.tenant.type = 'integer'\ntables.sales.rows = 'tenant = :tenant'\n";
pub const LABELS: &str = "SELECT label FROM sales";
pub const HTTP: &str = "shop-sql-http";
pub const CLERK: &str = "shop-sql-clerk";
pub const CHECKER: &str = "shop-sql-token";
pub const SUPERVISOR: &str = "shop-sql-super";

pub fn token(name: &str) -> String {
    format!("{name}-0123456789abcdef0123456789abcdef")
}

/// The entries of callers with a token, each with a tenant.
pub fn with_tokens<Name: AsRef<str>>(callers: impl IntoIterator<Item = (Name, u64)>) -> String {
    let entry = |(name, tenant): (Name, u64)| {
        let name = name.as_ref();
        let hash: String =
            Sha256::digest(token(name)).iter().map(|byte| format!("{byte:02x}")).collect();
        format!(
            "[[callers]]\nname = '{name}'\ntoken_sha256 = '{hash}'\nrole = 'support'\nset.tenant = {tenant}\n"
        )
    };
    callers.into_iter().map(entry).collect()
}

pub fn query(sql: &str) -> String {
    call("query_database", json!({ "sql": sql }))
}

pub fn call(tool: &str, arguments: Value) -> String {
    json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": tool, "arguments": arguments } })
        .to_string()
}

pub struct Service {
    pub scratch: Scratch,
    pub port: u16,
    pub process: Option<Child>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Reply {
    /// None if the connection ends before a whole head.
    pub fn read(mut connection: TcpStream) -> Option<Self> {
        let mut all = Vec::new();
        let _ = connection.read_to_end(&mut all);
        let all = String::from_utf8(all).unwrap();
        let (head, body) = all.split_once("\r\n\r\n")?;
        Some(Self { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() })
    }

    /// The next one on a connection that stays open.
    pub fn next_on(connection: &TcpStream) -> Self {
        let mut reader = BufReader::new(connection);
        let lines = (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let head = lines.collect::<Vec<_>>().join("\n");
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let mut body = String::new();
        reader.take(length.parse().unwrap()).read_to_string(&mut body).unwrap();
        Self { status: head[9..12].parse().unwrap(), head, body }
    }

    /// A query's rows, or its error's code. Null for any other reply.
    pub fn outcome(&self) -> Value {
        let message =
            self.body.lines().rfind(|line| line.contains("\"result\"")).unwrap_or_default();
        let message: Value =
            serde_json::from_str(message.trim_start_matches("data: ")).unwrap_or_default();
        let body: Value =
            message["result"]["content"][0]["text"].as_str().unwrap_or("null").parse().unwrap();
        body.get("rows").unwrap_or(&body["error"]["code"]).clone()
    }
}

impl Service {
    /// Its files are written, and it is not started.
    pub fn prepare(schema: &str, team: &str, role: &str) -> Self {
        let scratch = Scratch::with(schema);
        fs::set_permissions(&scratch.root, fs::Permissions::from_mode(0o755)).unwrap();
        fs::set_permissions(scratch.root.join("data"), fs::Permissions::from_mode(0o700)).unwrap();
        let service = Self { scratch, port: free_port(), process: None };
        service.write(team, role);
        service
    }

    pub fn start(team: &str, role: &str) -> Self {
        Self::prepare(SALES, team, role).started()
    }

    pub fn started(mut self) -> Self {
        let stderr = File::create(self.scratch.root.join("stderr")).unwrap();
        self.process =
            Some(inspectable(&mut self.command("serve")).stderr(stderr).spawn().unwrap());
        eventually("it serves", || {
            assert!(is_alive(self.id()), "{}", self.stderr());
            self.stderr().contains("serving")
        });
        self
    }

    pub fn write(&self, team: &str, role: &str) {
        let listen = format!(
            "listen.socket = 'mcp.sock'\nlisten.http = '127.0.0.1:{}'\nlisten.url = '{URL}'",
            self.port
        );
        let team = format!(
            "version = 1\n{listen}\naudit.path = 'data/log'\nroles.support.policy = 'support.toml'\n{team}"
        );
        fs::write(self.scratch.root.join("support.toml"), format!("{ROLE}{role}")).unwrap();
        fs::write(self.scratch.root.join("team.toml"), team).unwrap();
    }

    pub fn command(&self, verb: &str) -> Command {
        let mut command = bare_command(BINARY);
        command.args(["team", verb]).arg(self.scratch.root.join("team.toml"));
        command
    }

    /// Returns what the service says of it.
    pub fn reload(&self) -> String {
        let before = self.stderr().len();
        signal(self.id(), Signal::SIGHUP);
        eventually("it has reloaded", || {
            self.stderr()[before..].contains(": reload")
                || self.stderr()[before..].contains("the reload")
        });
        self.stderr().split_off(before)
    }

    pub fn stop(&mut self) {
        signal(self.id(), Signal::SIGTERM);
        assert!(self.process.take().unwrap().wait().unwrap().success());
    }

    pub fn id(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }

    pub fn children(&self, name: &str) -> Vec<u32> {
        children(self.id(), name)
    }

    /// The workers or the sealers of every supervisor.
    pub fn grandchildren(&self, name: &str) -> Vec<u32> {
        self.children(SUPERVISOR)
            .into_iter()
            .flat_map(|supervisor| children(supervisor, name))
            .collect()
    }

    pub fn processes(&self) -> Vec<u32> {
        let own = [HTTP, CLERK, CHECKER, SUPERVISOR, FRONT]
            .into_iter()
            .flat_map(|name| self.children(name));
        own.chain(self.grandchildren(WORKER))
            .chain(self.grandchildren(SEALER))
            .chain([self.id()])
            .collect()
    }

    /// The memory of the sealed copies, each counted once.
    pub fn bytes_of_copies(&self) -> u64 {
        let links = self
            .processes()
            .into_iter()
            .flat_map(descriptors)
            .filter(|(_, target)| target.contains("shop-sql-copy"));
        let files = links.flat_map(|(link, _)| fs::metadata(link));
        files
            .map(|file| (file.ino(), file.blocks() * 512))
            .collect::<BTreeMap<_, _>>()
            .values()
            .sum()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.scratch.root.join("stderr")).unwrap()
    }

    pub fn connect(&self) -> TcpStream {
        let connection = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        connection
    }

    /// A POST, with each of `changes` made to its head.
    pub fn send(&self, token: &str, body: &str, changes: &[(&str, &str)]) -> TcpStream {
        let connection = self.connect();
        Self::send_on(&connection, token, body, changes);
        connection
    }

    pub fn send_on(mut connection: &TcpStream, token: &str, body: &str, changes: &[(&str, &str)]) {
        let head = format!(
            "POST /mcp HTTP/1.1\r\nHost: data.example.com\r\nAuthorization: Bearer {token}\r\nContent-Type: application/json\r\n\
             Accept: application/json, text/event-stream\r\nMCP-Protocol-Version: 2025-06-18\r\nContent-Length: {}\r\n\
             Connection: close\r\n\r\n",
            body.len()
        );
        let head = changes.iter().fold(head, |head, (old, new)| head.replacen(old, new, 1));
        let _ = connection.write_all((head + body).as_bytes());
    }

    pub fn ask(&self, token: &str, body: &str, changes: &[(&str, &str)]) -> Reply {
        Reply::read(self.send(token, body, changes))
            .unwrap_or_else(|| panic!("no reply: {}", self.stderr()))
    }

    /// For the caller of this name.
    pub fn outcome(&self, name: &str, sql: &str) -> Value {
        self.ask(&token(name), &query(sql), &[]).outcome()
    }

    pub fn records(&self, event: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.scratch.root.join("data/log")).unwrap();
        let whole = log.lines().flat_map(str::parse::<Value>);
        whole.filter(|record| record["event"] == event).collect()
    }

    pub fn await_a_busy_worker(&self) {
        eventually("a worker is busy", || {
            self.grandchildren(WORKER).into_iter().any(|worker| cpu_ticks(worker) > 10)
        });
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.process.as_mut().map(|process| process.kill().and_then(|()| process.wait()));
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Each one's link in `/proc`, and where that leads.
pub fn descriptors(pid: u32) -> Vec<(std::path::PathBuf, String)> {
    let links = fs::read_dir(format!("/proc/{pid}/fd"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    links
        .filter_map(|link| Some((link.clone(), fs::read_link(link).ok()?.to_string_lossy().into())))
        .collect()
}
