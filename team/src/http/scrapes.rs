//! Answers `/metrics` in the metrics process. The process holds nothing but the text that it gets
//! from the clerk for each scrape, so the clerk, which has the log's key, never reads the network.

use std::{io, sync::Arc};

use hyper::{Method, Request, StatusCode, body::Incoming, header};
use prometheus_client::encoding::prometheus_text;
use shop_sql_ipc::frame::MAX_FRAME_BYTES;
use tokio::sync::{mpsc, oneshot};

use super::{
    connections::ClientConnection,
    responses::{HttpResponse, add_header, body_from_bytes, empty_response},
    server::Responder,
};
use crate::link::AsyncSocket;

/// The channel on which one scrape waits for the metrics' text.
type WaitingScrape = oneshot::Sender<String>;

/// Answers the metrics process's requests. Each scrape queues for `relay_scrapes`, so that a client
/// who leaves cannot break off an exchange with the clerk.
pub struct MetricsRouter(pub mpsc::Sender<WaitingScrape>);

impl Responder for MetricsRouter {
    async fn respond(&self, request: Request<Incoming>, _: &Arc<ClientConnection>) -> HttpResponse {
        if request.uri().path() != "/metrics" {
            return empty_response(StatusCode::NOT_FOUND);
        }
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            let mut response = empty_response(StatusCode::METHOD_NOT_ALLOWED);
            add_header(&mut response, header::ALLOW, "GET, HEAD");
            return response;
        }
        let (text_sender, text_receiver) = oneshot::channel();
        // If this fails, `text_sender` is dropped, which the next line notices.
        let _ = self.0.send(text_sender).await;
        let Ok(text) = text_receiver.await else {
            return empty_response(StatusCode::SERVICE_UNAVAILABLE);
        };
        let mut response = HttpResponse::new(body_from_bytes(text));
        add_header(&mut response, header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE);
        response
    }
}

/// Gets the metrics from the clerk for one scrape after another. Returns when the clerk has ended.
pub async fn relay_scrapes(
    mut scrapes: mpsc::Receiver<WaitingScrape>,
    clerk: AsyncSocket,
) -> io::Result<()> {
    loop {
        let mut unexpected_byte = [0];
        let scrape = tokio::select! {
            biased;
            // The clerk sends nothing unasked, so this is the socket's end.
            _ = clerk.read(&mut unexpected_byte) => None,
            scrape = scrapes.recv() => scrape,
        };
        let Some(scrape) = scrape else { return Ok(()) };
        clerk.write_all(&[0]).await?;
        let _ = scrape.send(clerk.read_frame(MAX_FRAME_BYTES).await?);
    }
}
