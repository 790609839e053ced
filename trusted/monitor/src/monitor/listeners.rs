//! The listening sockets to which callers connect: a Unix socket, and a TCP socket for HTTP.

use std::{
    fs, io,
    net::{SocketAddr, TcpListener},
    os::unix::{
        fs::{FileTypeExt, PermissionsExt},
        net::{UnixListener, UnixStream},
    },
    path::{Path, PathBuf},
};

use nix::sys::socket::{
    Backlog, listen, setsockopt,
    sockopt::{TcpNoDelay, TcpUserTimeout},
};

/// The milliseconds after which the kernel closes a TCP connection whose client has taken no part
/// of a reply.
const STALLED_CLIENT_TIMEOUT_MS: u32 = 60_000;

/// The file mode of the service's Unix socket. Every user may connect, since the kernel tells the
/// monitor who has connected.
const UNIX_SOCKET_MODE: u32 = 0o666;

/// A Unix socket on which the monitor listens. Dropping the value removes the socket's file.
pub struct ListeningUnixSocket {
    /// The listening socket, in non-blocking mode.
    pub listener: UnixListener,
    /// The path of the socket's file.
    path: PathBuf,
}

impl ListeningUnixSocket {
    /// Listens on a Unix socket at `path`, in place of any socket there that nobody listens on.
    pub fn bind(path: &Path) -> Result<Self, String> {
        Self::try_bind(path)
            .map_err(|cause| format!("cannot listen on {}: {cause}", path.display()))
    }

    fn try_bind(path: &Path) -> io::Result<Self> {
        if is_stale_socket(path) {
            fs::remove_file(path)?;
        }
        let socket = Self { listener: UnixListener::bind(path)?, path: path.into() };
        fs::set_permissions(path, fs::Permissions::from_mode(UNIX_SOCKET_MODE))?;
        socket.listener.set_nonblocking(true)?;
        Ok(socket)
    }
}

impl Drop for ListeningUnixSocket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Returns whether `path` is the file of a Unix socket on which no process listens.
fn is_stale_socket(path: &Path) -> bool {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
    if !is_socket {
        return false;
    }
    UnixStream::connect(path).is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}

/// Listens for TCP connections on `address`, in non-blocking mode.
pub fn bind_tcp_listener(address: SocketAddr) -> Result<TcpListener, String> {
    try_bind_tcp_listener(address).map_err(|cause| format!("cannot listen on {address}: {cause}"))
}

fn try_bind_tcp_listener(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(address)?;
    listen(&listener, Backlog::MAXCONN)?;
    // Each accepted connection inherits these two socket options from the listener.
    setsockopt(&listener, TcpUserTimeout, &STALLED_CLIENT_TIMEOUT_MS)?;
    setsockopt(&listener, TcpNoDelay, &true)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}
