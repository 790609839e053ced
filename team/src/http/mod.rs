//! The HTTP process. It holds no file, and cannot say who someone is: it can only show their token to the monitor.

mod admissions;
mod connections;
mod forwarding;
mod routes;

use std::{convert::Infallible, io, os::fd::OwnedFd, sync::Arc, time::Duration};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use shop_sql_front::{output::SUCCESS, start};
use shop_sql_monitor::messages::Door;
use shop_sql_sandbox::{process, profile::Profile};
use tokio::{net::TcpListener, time::sleep};

use self::{admissions::Admissions, connections::Connections, routes::Routes};
use super::{
    forwarded::{MAX_HEAD_BYTES, TIME_TO_SEND},
    link::Link,
};

/// An error of `accept`, such as a lack of descriptors, may last.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(10);

pub fn run(
    profile: &Profile,
    door: Door,
    monitor: OwnedFd,
    mut handed: Vec<OwnedFd>,
) -> io::Result<i32> {
    let runtime = start::event_loop()?;
    let _inside = runtime.enter();
    let listener = TcpListener::from_std(handed.pop().expect("the monitor hands it over").into())?;
    let admissions = Admissions::new(Link::to_monitor(monitor)?);
    start::confine(profile)?;
    let routes = Arc::new(Routes::new(door, admissions));
    runtime.spawn(accept(listener, Arc::clone(&routes)));
    // As a task, since waking the function that `block_on` runs takes a system call.
    let _ = runtime.block_on(runtime.spawn(async move { routes.admissions.hear_monitor().await }));
    process::exit(SUCCESS)
}

async fn accept(listener: TcpListener, routes: Arc<Routes>) {
    let connections = Arc::new(Connections::default());
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(PAUSE_AFTER_ERROR).await;
            continue;
        };
        let (connection, routes) = (connections.make_room().await, Arc::clone(&routes));
        tokio::spawn(async move {
            let respond = service_fn(|request| async {
                Ok::<_, Infallible>(routes.respond(request, &connection).await)
            });
            let mut settings = http1::Builder::new();
            settings
                .timer(TokioTimer::new())
                .header_read_timeout(TIME_TO_SEND)
                .max_buf_size(MAX_HEAD_BYTES);
            tokio::select! {
                biased;
                _ = settings.serve_connection(TokioIo::new(stream), respond) => {}
                () = connection.evicted() => {}
            }
        });
    }
}
