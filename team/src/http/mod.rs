//! The HTTP process: the process of the team service that reads callers' bytes from the network.
//! The metrics process serves its own port with the same server, and `scrapes.rs`.
//!
//! The process holds no file, and cannot decide who a client is. It can only show the client's
//! bearer token to the monitor, which answers with a refusal or with a socket to that caller's
//! front.
//!
//! | Step | File | What happens |
//! |---|---|---|
//! | 1 | `server.rs`, `connections.rs` | A TCP connection is accepted, and an idle one is closed if there is no room |
//! | 2 | `routes.rs` | The request's headers, path and method are checked. `health.rs` answers `/healthz` |
//! | 3 | `authentication.rs` | The monitor is asked about the token |
//! | 4 | `forwarding.rs` | The body is read and sent to the front, and the response is passed back |
//!
//! No request's body is kept before the monitor has accepted the request's token. A refused
//! request's body is read and dropped after the refusal has been sent.
//!
//! A *lease* is the second for which the monitor's acceptance may be reused. For example, a client
//! sends two requests with one token on one connection, 10 ms apart. The first goes through step 3.
//! The second reuses the first one's socket to the front, unless a reload has ended the lease.

mod accept;
mod authentication;
mod connections;
mod forwarding;
mod health;
mod responses;
mod routes;
mod scrapes;
mod server;

use std::{os::fd::OwnedFd, sync::Arc};

use shop_sql_console::printing::{EXIT_SUCCESS, report_cannot_start};
use shop_sql_ipc::team::HttpEndpoint;
use shop_sql_sandbox::profile::Confined;
use tokio::{net::TcpListener, sync::mpsc};

use self::{
    authentication::Authenticator,
    health::HealthChecker,
    routes::HttpRouter,
    scrapes::{MetricsRouter, relay_scrapes},
    server::accept_connections,
};
use crate::link::AsyncSocket;

/// What the HTTP process and the metrics process are each given at their start.
pub struct HttpInputs {
    /// The port to serve.
    pub listener: TcpListener,
    /// A non-blocking socket to the clerk: for health checks in the HTTP process, and for the
    /// metrics in the metrics process.
    pub clerk_socket: OwnedFd,
    /// The most descriptors that the process may have open.
    pub descriptor_limit: u64,
}

/// Runs the confined HTTP process: serves its port until the monitor closes its channel, which must
/// be in non-blocking mode. Returns the exit status.
pub async fn run_http_process(
    _: Confined,
    endpoint: HttpEndpoint,
    HttpInputs { listener, clerk_socket, descriptor_limit }: HttpInputs,
    monitor_channel: OwnedFd,
) -> i32 {
    let (monitor, clerk) = match (AsyncSocket::new(monitor_channel), AsyncSocket::new(clerk_socket))
    {
        (Ok(monitor), Ok(clerk)) => (monitor, clerk),
        (Err(error), _) | (_, Err(error)) => return report_cannot_start(&error.to_string()),
    };
    let router =
        Arc::new(HttpRouter::new(endpoint, Authenticator::new(monitor), HealthChecker::new(clerk)));
    tokio::spawn(accept_connections(listener, descriptor_limit, Arc::clone(&router)));
    let _ = router.authenticator.receive_monitor_messages().await;
    EXIT_SUCCESS
}

/// Runs the confined metrics process: serves its port until the clerk ends. Returns the exit
/// status.
pub async fn run_metrics_process(
    _: Confined,
    HttpInputs { listener, clerk_socket, descriptor_limit }: HttpInputs,
) -> i32 {
    let clerk = match AsyncSocket::new(clerk_socket) {
        Ok(clerk) => clerk,
        Err(error) => return report_cannot_start(&error.to_string()),
    };
    let (scrape_sender, scrape_receiver) = mpsc::channel(1);
    let router = Arc::new(MetricsRouter(scrape_sender));
    tokio::spawn(accept_connections(listener, descriptor_limit, router));
    let _ = relay_scrapes(scrape_receiver, clerk).await;
    EXIT_SUCCESS
}
