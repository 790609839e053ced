//! Shows a spinner on stderr while a terminal command is at work, and then prints its result.

use std::{
    convert::Infallible,
    fs::File,
    io::{self, Write},
    os::fd::OwnedFd,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use shop_sql_console::printing::{EXIT_FAILURE, print_message, print_result};
use tokio::time::sleep;

/// How long a command works before the spinner appears.
const SPINNER_DELAY: Duration = Duration::from_millis(400);
/// How long the spinner shows each of its symbols.
const SPINNER_INTERVAL: Duration = Duration::from_millis(100);
/// The symbols that the spinner shows in turn.
const SPINNER_SYMBOLS: [char; 4] = ['|', '/', '-', '\\'];
/// The terminal codes that move the cursor to the start of its line and erase that line.
const ERASE_LINE: &[u8] = b"\r\x1b[K";
/// The terminal code that erases from the cursor on, where a longer text may have been.
const ERASE_REST_OF_LINE: &str = "\x1b[K";

/// What a finished terminal command has to print, and its exit status.
pub struct CommandResult {
    /// The text to print on stdout.
    pub text: String,
    /// Messages about the result, such as warnings, to print on stderr after the text.
    pub remarks: Vec<String>,
    /// The exit status of the command.
    pub status: i32,
}

/// Which output streams are terminals. A confined front cannot ask the kernel that, so the answer
/// is found out before confinement.
#[derive(Clone, Copy)]
pub struct TerminalStreams {
    /// Whether stdout is a terminal.
    pub stdout_is_terminal: bool,
    /// Whether stderr is a terminal.
    pub stderr_is_terminal: bool,
}

/// The output of a terminal command: its stdout, and the state of the spinner on stderr.
pub struct CommandOutput {
    /// The process's stdout, where the command's result goes.
    pub stdout: File,
    /// Whether stdout is a terminal, rather than a pipe or a file.
    pub stdout_is_terminal: bool,
    /// Whether stderr is a terminal. The spinner is shown only on a terminal.
    stderr_is_terminal: bool,
    /// How many rows the command has written so far. The spinner shows this count.
    rows_written: AtomicU64,
    /// Whether the spinner's line is on the terminal, and must be erased before other output.
    spinner_is_visible: AtomicBool,
    /// Whether rows have been written to the terminal. The spinner then stops, since it would write
    /// into those rows.
    has_shown_rows: AtomicBool,
}

impl CommandOutput {
    /// Wraps a command's stdout, with no rows written and no spinner shown yet.
    pub fn new(stdout: OwnedFd, terminals: TerminalStreams) -> Self {
        Self {
            stdout: File::from(stdout),
            stdout_is_terminal: terminals.stdout_is_terminal,
            stderr_is_terminal: terminals.stderr_is_terminal,
            rows_written: AtomicU64::new(0),
            spinner_is_visible: AtomicBool::new(false),
            has_shown_rows: AtomicBool::new(false),
        }
    }

    /// Writes `bytes`, which hold `row_count` rows, to stdout while the command is still at work.
    pub fn write_rows(&self, bytes: &[u8], row_count: u64) -> io::Result<()> {
        if self.stdout_is_terminal {
            self.has_shown_rows.store(true, Relaxed);
            self.erase_spinner();
        }
        self.rows_written.fetch_add(row_count, Relaxed);
        (&self.stdout).write_all(bytes)
    }

    /// Awaits a command while showing the spinner, and prints the command's result or its error.
    /// The spinner shows what `describe_progress` says. Returns the exit status.
    pub async fn await_and_print(
        &self,
        command: impl Future<Output = Result<CommandResult, String>>,
        describe_progress: impl Fn() -> Option<String>,
    ) -> i32 {
        let outcome = tokio::select! {
            outcome = command => outcome,
            never = self.show_spinner(describe_progress), if self.stderr_is_terminal => match never {},
        };
        match outcome {
            Ok(result) => {
                let exit_status = print_result(&self.stdout, &result.text, result.status);
                for remark in &result.remarks {
                    print_message(remark);
                }
                exit_status
            }
            Err(cause) => {
                print_message(&cause);
                EXIT_FAILURE
            }
        }
    }

    /// Draws the spinner on stderr until rows reach the terminal. The future never completes, and
    /// dropping the future erases the spinner.
    async fn show_spinner(&self, describe_progress: impl Fn() -> Option<String>) -> Infallible {
        sleep(SPINNER_DELAY).await;
        let _eraser = EraseSpinnerOnDrop(self);
        for symbol in SPINNER_SYMBOLS.iter().cycle() {
            if self.has_shown_rows.load(Relaxed) {
                break;
            }
            let progress = match self.rows_written.load(Relaxed) {
                0 => describe_progress().unwrap_or_else(|| "working".to_owned()),
                row_count => format!("{row_count} rows written"),
            };
            self.spinner_is_visible.store(true, Relaxed);
            let line = format!("\r{symbol} {progress}; Ctrl-C stops it{ERASE_REST_OF_LINE}");
            let _ = io::stderr().write_all(line.as_bytes());
            sleep(SPINNER_INTERVAL).await;
        }
        std::future::pending().await
    }

    /// Erases the spinner's line from the terminal, if the spinner is there.
    fn erase_spinner(&self) {
        let was_visible = self.spinner_is_visible.swap(false, Relaxed);
        if was_visible {
            let _ = io::stderr().write_all(ERASE_LINE);
        }
    }
}

/// A guard that erases the spinner from the terminal when the guard is dropped.
struct EraseSpinnerOnDrop<'a>(&'a CommandOutput);

impl Drop for EraseSpinnerOnDrop<'_> {
    fn drop(&mut self) {
        self.0.erase_spinner();
    }
}
