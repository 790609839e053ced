//! A raw MCP client, which can also send what no well-behaved one would.

use std::{
    collections::HashMap,
    fs,
    io::{BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
    sync::mpsc::{Receiver, channel},
    thread,
};

use tempfile::NamedTempFile;

use super::{
    FRONT, PATIENCE, SEALER, Value, WORKER, children, cpu_ticks, eventually, json, kibibytes,
};

pub struct Server {
    pub process: Child,
    /// The text of the last tool reply.
    pub text: String,
    pub notifications: Vec<Value>,
    lines: Receiver<String>,
    early: HashMap<u64, Value>,
    last_id: u64,
    stderr: NamedTempFile,
}

pub fn hello() -> Value {
    json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "tests", "version": "1" } })
}

impl Server {
    pub fn start(command: &mut Command) -> Self {
        let mut server = Self::without_handshake(command);
        server.handshake();
        server
    }

    pub fn without_handshake(command: &mut Command) -> Self {
        let stderr = NamedTempFile::new().unwrap();
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap();
        let (stdout, (sender, lines)) = (BufReader::new(process.stdout.take().unwrap()), channel());
        thread::spawn(move || stdout.lines().try_for_each(|line| sender.send(line.unwrap())));
        let (text, notifications, early) = Default::default();
        Self { process, text, notifications, lines, early, last_id: 0, stderr }
    }

    pub fn handshake(&mut self) -> Value {
        let reply = self.request("initialize", hello());
        self.notify("notifications/initialized", json!({}));
        reply["result"].clone()
    }

    pub fn write(&mut self, line: impl AsRef<[u8]>) {
        self.process.stdin.as_mut().unwrap().write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string());
    }

    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write(
            json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params })
                .to_string(),
        );
        self.last_id
    }

    pub fn start_query(&mut self, sql: &str) -> u64 {
        self.send("tools/call", json!({ "name": "query_database", "arguments": { "sql": sql } }))
    }

    pub fn cancel(&mut self, id: u64) {
        self.notify("notifications/cancelled", json!({ "requestId": id }));
    }

    pub fn read_one(&mut self) {
        let line = self
            .lines
            .recv_timeout(PATIENCE)
            .unwrap_or_else(|cause| panic!("{cause}: {}", self.stderr()));
        let message: Value = serde_json::from_str(&line).unwrap();
        match message["id"].as_u64() {
            Some(id) => drop(self.early.insert(id, message)),
            None => self.notifications.push(message),
        }
    }

    pub fn reply(&mut self, id: u64) -> Value {
        while !self.early.contains_key(&id) {
            self.read_one();
        }
        self.early.remove(&id).unwrap()
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.reply(id)
    }

    /// The JSON of a tool's reply, after checking its envelope.
    pub fn body(&mut self, id: u64) -> Value {
        let reply = self.reply(id);
        let result = &reply["result"];
        self.text =
            result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{reply}")).into();
        let body: Value = serde_json::from_str(&self.text).unwrap();
        assert_eq!(result["isError"] == true, body.get("error").is_some());
        assert_eq!(
            result.get("structuredContent"),
            Some(&body).filter(|_| result["isError"] != true)
        );
        body
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.send("tools/call", json!({ "name": tool, "arguments": arguments }));
        self.body(id)
    }

    #[track_caller]
    pub fn ok(&mut self, tool: &str, arguments: Value) -> Value {
        let body = self.call(tool, arguments.clone());
        assert!(body.get("error").is_none(), "{:.300} gave {body}", arguments.to_string());
        body
    }

    #[track_caller]
    pub fn query(&mut self, sql: &str) -> Value {
        self.ok("query_database", json!({ "sql": sql }))
    }

    /// One key's elements from every page.
    #[track_caller]
    pub fn all_pages(&mut self, tool: &str, mut arguments: Value, key: &str) -> Value {
        let mut all = Vec::new();
        loop {
            let page = self.ok(tool, arguments.clone());
            all.extend_from_slice(page[key].as_array().unwrap());
            if page["hasMore"] != true {
                return all.into();
            }
            arguments["offset"] = page["nextOffset"].clone();
        }
    }

    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> Value {
        self.all_pages("query_database", json!({ "sql": sql, "limit": 500 }), "rows")
    }

    #[track_caller]
    pub fn error(&mut self, sql: &str) -> Value {
        let body = self.call("query_database", json!({ "sql": sql }));
        body.get("error").unwrap_or_else(|| panic!("{sql:.300} gave {:.300}", self.text)).clone()
    }

    pub fn tables(&mut self) -> Value {
        super::pluck(&self.all_pages("list_tables", json!({}), "tables"), "name")
    }

    pub fn front(&self) -> u32 {
        children(self.process.id(), FRONT)[0]
    }

    pub fn workers(&self) -> Vec<u32> {
        children(self.process.id(), WORKER)
    }

    pub fn sealers(&self) -> Vec<u32> {
        children(self.process.id(), SEALER)
    }

    /// Waits until a worker has spent a while in a query.
    pub fn busy_worker(&self) -> u32 {
        let before: HashMap<u32, u64> =
            self.workers().into_iter().map(|pid| (pid, cpu_ticks(pid))).collect();
        let mut busy = None;
        eventually("a worker is busy", || {
            busy = self
                .workers()
                .into_iter()
                .find(|pid| cpu_ticks(*pid) >= before.get(pid).unwrap_or(&0) + 5);
            busy.is_some()
        });
        busy.unwrap()
    }

    pub fn processes(&self) -> Vec<u32> {
        [vec![self.process.id(), self.front()], self.workers(), self.sealers()].concat()
    }

    pub fn private_kibibytes(&self) -> u64 {
        self.processes().into_iter().map(|pid| kibibytes(pid, "RssAnon")).sum()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.stderr.path()).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
