//! The HTTP process: the only process of the team service that reads bytes from the network.
//!
//! The process holds no file, and cannot decide who a client is. It can only show the client's
//! bearer token to the monitor, which answers with a refusal or with a socket to that caller's
//! front.
//!
//! | Step | File | What happens |
//! |---|---|---|
//! | 1 | `connections.rs` | A TCP connection is accepted, and an idle one is closed if there is no room |
//! | 2 | `routes.rs` | The request's headers, path and method are checked |
//! | 3 | `authentication.rs` | The monitor is asked about the token |
//! | 4 | `forwarding.rs` | The body is read and sent to the front, and the response is passed back |
//!
//! No request's body is read before the monitor has accepted the request's token.
//!
//! A *lease* is the second for which the monitor's acceptance may be reused. For example, a client
//! sends two requests with one token on one connection, 10 ms apart. The first goes through step 3.
//! The second reuses the first one's socket to the front, unless a reload has ended the lease.

mod authentication;
mod connections;
mod forwarding;
mod responses;
mod routes;

use std::{convert::Infallible, os::fd::OwnedFd, sync::Arc, time::Duration};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use shop_sql_console::printing::{EXIT_SUCCESS, report_cannot_start};
use shop_sql_ipc::team::HttpEndpoint;
use shop_sql_sandbox::profile::Confined;
use tokio::{
    net::{TcpListener, TcpStream},
    time::sleep,
};

use self::{
    authentication::Authenticator,
    connections::{ClientConnection, ConnectionTable},
    routes::HttpRouter,
};
use crate::{
    forwarded::{MAX_REQUEST_HEADER_BYTES, REQUEST_READ_TIMEOUT},
    link::AsyncSocket,
};

/// How long the HTTP process waits after `accept` has failed. An error such as a lack of
/// descriptors may last, and retrying at once would keep the processor busy.
const PAUSE_AFTER_ACCEPT_ERROR: Duration = Duration::from_millis(10);

/// Runs the confined HTTP process: serves the connections to `listener` until the monitor closes
/// its channel, which must be in non-blocking mode. Returns the exit status.
pub async fn run_http_process(
    _: Confined,
    endpoint: HttpEndpoint,
    listener: TcpListener,
    monitor_channel: OwnedFd,
) -> i32 {
    let monitor = match AsyncSocket::new(monitor_channel) {
        Ok(monitor) => monitor,
        Err(error) => return report_cannot_start(&error.to_string()),
    };
    let router = Arc::new(HttpRouter::new(endpoint, Authenticator::new(monitor)));
    tokio::spawn(accept_connections(listener, Arc::clone(&router)));
    let _ = router.authenticator.receive_monitor_messages().await;
    EXIT_SUCCESS
}

/// Accepts TCP connections for ever, and starts a task that serves each of them.
async fn accept_connections(listener: TcpListener, router: Arc<HttpRouter>) {
    let connections = Arc::new(ConnectionTable::default());
    loop {
        let accepted = listener.accept().await;
        let Ok((stream, _)) = accepted else {
            sleep(PAUSE_AFTER_ACCEPT_ERROR).await;
            continue;
        };
        let connection = connections.add_connection().await;
        tokio::spawn(serve_connection(stream, connection, Arc::clone(&router)));
    }
}

/// Serves HTTP/1.1 on one TCP connection, until the connection ends or is evicted to make room.
async fn serve_connection(
    stream: TcpStream,
    connection: Arc<ClientConnection>,
    router: Arc<HttpRouter>,
) {
    let service = service_fn(|request| async {
        Ok::<_, Infallible>(router.respond(request, &connection).await)
    });
    let mut server = http1::Builder::new();
    server
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_READ_TIMEOUT)
        .max_buf_size(MAX_REQUEST_HEADER_BYTES);
    tokio::select! {
        biased;
        _ = server.serve_connection(TokioIo::new(stream), service) => {}
        () = connection.wait_for_eviction() => {}
    }
}
