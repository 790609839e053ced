//! The sockets that callers connect to.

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

/// The kernel closes a connection that takes no part of a reply for this long.
const TIME_TO_RECEIVE_MS: u32 = 60_000;

/// Dropping it removes its file.
pub struct Socket {
    pub listener: UnixListener,
    path: PathBuf,
}

impl Socket {
    pub fn bind(path: &Path) -> Result<Self, String> {
        Self::try_to_bind(path)
            .map_err(|cause| format!("cannot listen on {}: {cause}", path.display()))
    }

    fn try_to_bind(path: &Path) -> io::Result<Self> {
        let is_dead = || {
            UnixStream::connect(path)
                .is_err_and(|cause| cause.kind() == io::ErrorKind::ConnectionRefused)
        };
        if fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket()) && is_dead() {
            fs::remove_file(path)?;
        }
        let socket = Self { listener: UnixListener::bind(path)?, path: path.into() };
        // Anyone may connect, since the kernel says who it is.
        fs::set_permissions(path, fs::Permissions::from_mode(0o666))?;
        socket.listener.set_nonblocking(true).map(|()| socket)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

pub fn bind_port(address: SocketAddr) -> Result<TcpListener, String> {
    let bind = || -> io::Result<_> {
        let listener = TcpListener::bind(address)?;
        listen(&listener, Backlog::MAXCONN)?;
        // Each connection inherits these.
        setsockopt(&listener, TcpUserTimeout, &TIME_TO_RECEIVE_MS)?;
        setsockopt(&listener, TcpNoDelay, &true)?;
        listener.set_nonblocking(true).map(|()| listener)
    };
    bind().map_err(|cause| format!("cannot listen on {address}: {cause}"))
}
