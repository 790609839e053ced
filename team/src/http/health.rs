//! Answers `/healthz`, by asking the clerk whether the audit log can be written.

use std::{io, time::Duration};

use hyper::{Method, Request, StatusCode};
use tokio::{sync::Mutex, time::timeout};

use super::responses::{HttpResponse, empty_response};
use crate::link::AsyncSocket;

/// How long the clerk has to answer. A clerk that is gone or stuck writes no record either.
const CLERK_ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

/// The HTTP process's socket for health checks, which carries one question at a time.
pub struct HealthChecker(Mutex<AsyncSocket>);

/// Returns whether a request asks for the service's health.
pub fn is_health_check<Body>(request: &Request<Body>) -> bool {
    request.uri().path() == "/healthz" && matches!(*request.method(), Method::GET | Method::HEAD)
}

impl HealthChecker {
    /// Wraps the socket to the clerk.
    pub fn new(clerk: AsyncSocket) -> Self {
        Self(Mutex::new(clerk))
    }

    /// Returns 200 if the log can be written, and otherwise 503. Neither has a body, since anyone
    /// may ask.
    pub async fn respond(&self) -> HttpResponse {
        match timeout(CLERK_ANSWER_TIMEOUT, self.ask_clerk()).await {
            Ok(Ok(true)) => empty_response(StatusCode::OK),
            _ => empty_response(StatusCode::SERVICE_UNAVAILABLE),
        }
    }

    /// Asks the clerk whether the log can be written, and waits for the answer.
    async fn ask_clerk(&self) -> io::Result<bool> {
        let clerk = self.0.lock().await;
        // An earlier check may have been given up before its answer came.
        clerk.discard_waiting_messages();
        clerk.write_all(&[0]).await?;
        let mut answer = [0];
        clerk.read_exact(&mut answer).await?;
        Ok(answer == [1])
    }
}
