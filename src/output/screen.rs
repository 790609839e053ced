//! Shows that a command is at work, and then its result.

use std::{
    fs::File,
    io::{self, IsTerminal, Write},
    os::fd::OwnedFd,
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
}

impl Screen {
    /// Call before confinement.
    pub fn new(stdout: OwnedFd) -> Self {
        Self {
            stdout_is_terminal: stdout.is_terminal(),
            stderr_is_terminal: io::stderr().is_terminal(),
            stdout: stdout.into(),
        }
    }

    /// Returns the exit status.
    pub async fn show(&self, work: impl Future<Output = Result<Printed, String>>) -> i32 {
        let result = tokio::select! {
            result = work => result,
            never = spin(), if self.stderr_is_terminal => never,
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
}

/// Never returns. Dropping it clears the line.
async fn spin<T>() -> T {
    struct Shown;
    impl Drop for Shown {
        fn drop(&mut self) {
            let _ = io::stderr().write_all(b"\r\x1b[K");
        }
    }
    sleep(SPINNER_DELAY).await;
    let _shown = Shown;
    for frame in ['|', '/', '-', '\\'].iter().cycle() {
        let _ = io::stderr().write_all(format!("\r{frame} working; Ctrl-C stops it").as_bytes());
        sleep(SPINNER_INTERVAL).await;
    }
    unreachable!("the frames repeat")
}
