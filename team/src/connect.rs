//! The `connect` command, which relays a host's stdin and stdout to the team service's Unix socket.
//!
//! This module is the only part of the crate that runs unconfined. It runs as the caller and holds
//! no database, policy or key, so it can do nothing that the caller could not do without it.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    path::Path,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
};

use shop_sql_console::printing::{EXIT_FAILURE, EXIT_SUCCESS, print_message};

/// The size of the buffer through which the service's replies are copied to stdout.
const REPLY_BUFFER_BYTES: usize = 64 << 10;

/// Whether stdin has reached its end, and all of it has been sent to the service. The service's
/// closing of the connection is then the normal end of the session.
static HOST_HAS_CLOSED_STDIN: AtomicBool = AtomicBool::new(false);

/// Connects to the team service's socket, and copies stdin to the socket and the socket to stdout,
/// until the service closes the connection. Returns the exit status, or why connecting failed.
pub fn relay_stdio_to_service(socket_path: &Path) -> Result<i32, String> {
    let cannot_connect = |cause| {
        format!(
            "cannot connect to {}: {cause}. Is the team service running?",
            socket_path.display()
        )
    };
    let service = UnixStream::connect(socket_path).map_err(cannot_connect)?;
    let requests = service.try_clone().map_err(cannot_connect)?;
    thread::spawn(move || {
        let copied = copy_until_end(io::stdin().lock(), &requests);
        HOST_HAS_CLOSED_STDIN.store(copied.is_ok(), SeqCst);
        requests.shutdown(Shutdown::Write)
    });

    let mut replies = BufReader::with_capacity(REPLY_BUFFER_BYTES, service);
    let first_bytes = replies.fill_buf().unwrap_or_default();
    if is_refusal_from_monitor(first_bytes) {
        let refusal = replies.lines().next().and_then(Result::ok).unwrap_or_default();
        print_message(&refusal);
        return Ok(EXIT_FAILURE);
    }
    let _ = copy_until_end(replies, io::stdout().lock());
    if HOST_HAS_CLOSED_STDIN.load(SeqCst) {
        return Ok(EXIT_SUCCESS);
    }
    print_message(
        "the service has closed the connection: it has stopped, or this caller's rules have changed.",
    );
    Ok(EXIT_FAILURE)
}

/// Returns whether the first bytes from the service are the monitor's refusal of this caller. A
/// front writes only JSON objects and arrays, while a refusal is a line of words.
fn is_refusal_from_monitor(first_bytes: &[u8]) -> bool {
    !matches!(first_bytes.first(), None | Some(b'{' | b'['))
}

/// Copies all of `source` to `destination`, and flushes after each read. `io::copy` is not used
/// because it would call `splice`, and keep the host's pipe locked while it waits for the socket.
fn copy_until_end(mut source: impl BufRead, mut destination: impl Write) -> io::Result<()> {
    loop {
        let bytes = source.fill_buf()?;
        let length = bytes.len();
        if length == 0 {
            return Ok(());
        }
        destination.write_all(bytes)?;
        destination.flush()?;
        source.consume(length);
    }
}
