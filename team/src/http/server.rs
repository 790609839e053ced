//! Accepts TCP connections, serves HTTP/1.1 on each, and closes each so that its last response
//! arrives.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use hyper::{Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy, sink},
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};

use super::{
    connections::{ClientConnection, ConnectionTable},
    responses::HttpResponse,
};
use crate::forwarded::{MAX_REQUEST_HEADER_BYTES, REQUEST_READ_TIMEOUT};

/// How long the process waits after `accept` has failed. An error such as a lack of descriptors may
/// last, and retrying at once would keep the processor busy.
const PAUSE_AFTER_ACCEPT_ERROR: Duration = Duration::from_millis(10);
/// The most bytes that are read and dropped after a connection's last response.
const MAX_DISCARDED_BYTES: u64 = 16 << 20;

/// What answers the requests on one port.
pub trait Responder: Send + Sync + 'static {
    /// Answers one request that has arrived on `connection`.
    fn respond(
        &self,
        request: Request<Incoming>,
        connection: &Arc<ClientConnection>,
    ) -> impl Future<Output = HttpResponse> + Send;
}

/// Accepts TCP connections for ever, and starts a task that serves each of them. No more are kept
/// open than fit in `descriptor_limit`.
pub async fn accept_connections(
    listener: TcpListener,
    descriptor_limit: u64,
    responder: Arc<impl Responder>,
) {
    let connections = Arc::new(ConnectionTable::within_descriptor_limit(descriptor_limit));
    loop {
        let accepted = listener.accept().await;
        let Ok((stream, _)) = accepted else {
            sleep(PAUSE_AFTER_ACCEPT_ERROR).await;
            continue;
        };
        let connection = connections.add_connection().await;
        let responder = Arc::clone(&responder);
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = serve_connection(stream, &connection, &*responder) => {}
                () = connection.wait_for_eviction() => {}
            }
        });
    }
}

/// Serves HTTP/1.1 on one TCP connection until it ends.
async fn serve_connection(
    mut stream: TcpStream,
    connection: &Arc<ClientConnection>,
    responder: &impl Responder,
) {
    let service = service_fn(|request| async {
        Ok::<_, Infallible>(responder.respond(request, connection).await)
    });
    let _ = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_READ_TIMEOUT)
        .max_buf_size(MAX_REQUEST_HEADER_BYTES)
        .serve_connection(TokioIo::new(&mut stream), service)
        .await;
    drop(connection.take_accepted_token());
    let _ = timeout(REQUEST_READ_TIMEOUT, close_in_stages(stream)).await;
}

/// Ends the sending half of a connection, and then reads and drops what the client still sends, as
/// RFC 9112, section 9.6, advises. Closing at once would reset a connection on which a refused
/// request's body is arriving. A proxy would then lose the refusal, and take the service for dead.
async fn close_in_stages(mut stream: TcpStream) -> io::Result<()> {
    stream.shutdown().await?;
    copy(&mut stream.take(MAX_DISCARDED_BYTES), &mut sink()).await?;
    Ok(())
}
