//! `connect`: joins stdin and stdout to the service's socket. It runs as the caller, and can do nothing that they cannot.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    path::Path,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
};

use shop_sql_front::{
    output,
    output::{FAILURE, SUCCESS},
};

static HOST_HAS_LEFT: AtomicBool = AtomicBool::new(false);

pub fn connect(path: &Path) -> Result<i32, String> {
    let failed = |cause| {
        format!("cannot connect to {}: {cause}. Is the team service running?", path.display())
    };
    let service = UnixStream::connect(path).map_err(failed)?;
    let requests = service.try_clone().map_err(failed)?;
    thread::spawn(move || {
        HOST_HAS_LEFT.store(pass_on(io::stdin().lock(), &requests).is_ok(), SeqCst);
        requests.shutdown(Shutdown::Write)
    });
    let mut replies = BufReader::with_capacity(64 << 10, service);
    // A front writes only JSON, so a line of words is the monitor's refusal.
    if replies
        .fill_buf()
        .is_ok_and(|start| start.first().is_some_and(|first| !b"{[".contains(first)))
    {
        output::say(&replies.lines().next().and_then(Result::ok).unwrap_or_default());
        return Ok(FAILURE);
    }
    let _ = pass_on(replies, io::stdout().lock());
    if HOST_HAS_LEFT.load(SeqCst) {
        return Ok(SUCCESS);
    }
    output::say(
        "the service has closed the connection: it has stopped, or this caller's rules have changed.",
    );
    Ok(FAILURE)
}

/// `io::copy` would splice, and hold the host's pipe locked while it waits for the socket.
fn pass_on(mut from: impl BufRead, mut to: impl Write) -> io::Result<()> {
    while let bytes @ [_, ..] = from.fill_buf()? {
        let length = bytes.len();
        to.write_all(bytes).and_then(|()| to.flush())?;
        from.consume(length);
    }
    Ok(())
}
