//! Shows that a command is at work, and then its result.

use std::{
    fs::File,
    io::{self, IsTerminal, Write},
    os::fd::OwnedFd,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use tokio::time::sleep;

use super::printing::{FAILURE, Printed, print, say};

const SPINNER_DELAY: Duration = Duration::from_millis(400);
const SPINNER_INTERVAL: Duration = Duration::from_millis(100);

pub struct Screen {
    pub stdout: File,
    pub stdout_is_terminal: bool,
    stderr_is_terminal: bool,
    rows_written: AtomicU64,
    is_spinning: AtomicBool,
    /// Rows are reaching the terminal, and the spinner would write into them.
    shows_rows: AtomicBool,
}

impl Screen {
    /// Call before confinement.
    pub fn new(stdout: OwnedFd) -> Self {
        Self {
            stdout_is_terminal: stdout.is_terminal(),
            stderr_is_terminal: io::stderr().is_terminal(),
            stdout: stdout.into(),
            rows_written: 0.into(),
            is_spinning: false.into(),
            shows_rows: false.into(),
        }
    }

    /// For a command that prints while it works.
    pub fn write_rows(&self, bytes: &[u8], rows: u64) -> io::Result<()> {
        if self.stdout_is_terminal {
            self.shows_rows.store(true, Relaxed);
            self.clear_spinner();
        }
        self.rows_written.fetch_add(rows, Relaxed);
        (&self.stdout).write_all(bytes)
    }

    /// Returns the exit status.
    pub async fn show(&self, work: impl Future<Output = Result<Printed, String>>) -> i32 {
        let result = tokio::select! {
            result = work => result,
            never = self.spin(), if self.stderr_is_terminal => never,
        };
        match result {
            Ok(Printed { text, remarks, status }) => {
                let status = print(&self.stdout, &text, status);
                remarks.iter().for_each(|remark| say(remark));
                status
            }
            Err(cause) => {
                say(&cause);
                FAILURE
            }
        }
    }

    /// Never returns. Dropping it clears the line.
    async fn spin<T>(&self) -> T {
        struct Shown<'a>(&'a Screen);
        impl Drop for Shown<'_> {
            fn drop(&mut self) {
                self.0.clear_spinner();
            }
        }
        sleep(SPINNER_DELAY).await;
        let _shown = Shown(self);
        for frame in
            ['|', '/', '-', '\\'].iter().cycle().take_while(|_| !self.shows_rows.load(Relaxed))
        {
            let state = match self.rows_written.load(Relaxed) {
                0 => "working".into(),
                rows => format!("{rows} rows written"),
            };
            self.is_spinning.store(true, Relaxed);
            let _ =
                io::stderr().write_all(format!("\r{frame} {state}; Ctrl-C stops it").as_bytes());
            sleep(SPINNER_INTERVAL).await;
        }
        std::future::pending().await
    }

    fn clear_spinner(&self) {
        if self.is_spinning.swap(false, Relaxed) {
            let _ = io::stderr().write_all(b"\r\x1b[K");
        }
    }
}
