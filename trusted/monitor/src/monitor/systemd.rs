//! Tells systemd what state the service is in. Without `NOTIFY_SOCKET`, nothing is sent.

use sd_notify::{NotifyState, notify};
use shop_sql_console::{inert::escape_for_terminal, text::truncate_with_mark};

/// The longest status. systemd drops a notification of more than 4 KiB.
const MAX_STATUS_BYTES: usize = 1000;

/// Says that the service is serving, after its start or a reload, with a line for `systemctl
/// status`.
pub fn notify_ready(status: &str) {
    // A line break would start another assignment of the protocol.
    let line = escape_for_terminal(&status.replace('\n', " "));
    let line = truncate_with_mark(&line, MAX_STATUS_BYTES);
    let _ = notify(&[NotifyState::Ready, NotifyState::Status(&line)]);
}

/// Says that a reload has begun.
pub fn notify_reloading() {
    if let Ok(now) = NotifyState::monotonic_usec_now() {
        let _ = notify(&[NotifyState::Reloading, now]);
    }
}

/// Says that the service is shutting down.
pub fn notify_stopping() {
    let _ = notify(&[NotifyState::Stopping]);
}
