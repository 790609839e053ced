//! A point query over HTTP: the team service with a token, beside Toolbox without one.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use serde_json::json;
use sha2::{Digest, Sha256};

const TOKEN: &str = "a-token-for-the-benchmark";

/// A server, and one kept connection to it.
pub struct OverHttp {
    process: Child,
    connection: BufReader<TcpStream>,
    request: String,
}

impl OverHttp {
    pub fn team(db: &Path, folder: &Path) -> Self {
        let (port, file) = (free_port(), folder.join("team.toml"));
        let hash: String = Sha256::digest(TOKEN).iter().map(|byte| format!("{byte:02x}")).collect();
        let team = format!(
            "version = 1\nlisten.http = '127.0.0.1:{port}'\nroles.all.policy = 'role.toml'\n\
             callers = [{{ name = 'bench', token_sha256 = '{hash}', role = 'all' }}]"
        );
        let role = format!("version = 2\ndatabase.path = {}", json!(db));
        fs::write(&file, team)
            .and(fs::write(folder.join("role.toml"), role))
            .expect("the folder is writable");
        let mut command = Command::new(env!("CARGO_BIN_EXE_shop-sql-mcp"));
        Self::start(
            command.args(["team", "serve"]).arg(file),
            port,
            "query_database",
            &format!("Authorization: Bearer {TOKEN}\r\n"),
        )
    }

    pub fn toolbox(db: &Path) -> Self {
        let (port, mut command) = (free_port(), Command::new("toolbox"));
        command.args([
            "--prebuilt",
            "sqlite",
            "--disable-version-check",
            "--disable-reload",
            "--address",
            "127.0.0.1",
        ]);
        Self::start(
            command.args(["--port", &port.to_string()]).env("SQLITE_DATABASE", db),
            port,
            "execute_sql",
            "",
        )
    }

    fn start(command: &mut Command, port: u16, tool: &str, authorization: &str) -> Self {
        let process =
            command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("the server starts");
        let connect = |_| {
            thread::sleep(Duration::from_millis(20));
            TcpStream::connect(("127.0.0.1", port)).ok()
        };
        let connection = BufReader::new((0..500).find_map(connect).expect("the server listens"));
        let params = json!({ "name": tool, "arguments": { "sql": "SELECT 6000 + id FROM orders WHERE id = 42" } });
        let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params })
            .to_string();
        let request = format!(
            "POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n{authorization}Content-Type: application/json\r\n\
             Accept: application/json, text/event-stream\r\nMCP-Protocol-Version: 2025-06-18\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        Self { process, connection, request }
    }

    pub fn point_query(&mut self) -> Duration {
        let started = Instant::now();
        self.connection.get_mut().write_all(self.request.as_bytes()).expect("the server reads");
        let head = (&mut self.connection)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        let length = head
            .filter_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok())
            .max();
        let mut body = String::new();
        let read = (&mut self.connection).take(length.unwrap_or(0)).read_to_string(&mut body);
        assert!(read.is_ok() && body.contains("6042"), "{body}");
        started.elapsed()
    }
}

impl Drop for OverHttp {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .and_then(|listener| listener.local_addr())
        .expect("a port is free")
        .port()
}
