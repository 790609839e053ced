//! The clients and the reloads that wait for the monitor, which itself never waits.

use std::{os::unix::net::UnixStream, time::Instant};

use crate::{callers::Credential, reload_request::ReloadRequester};

/// A connection or a request that needs a front.
pub enum Client {
    /// A connection to the Unix socket, with the user id that the kernel gives for it.
    Unix { connection: UnixStream, uid: u32 },
    /// A `CheckToken` request of the HTTP process, with the credential that its token proves.
    Http { request_id: u64, credential: Credential },
}

/// A client that has been neither served nor refused.
pub struct WaitingClient {
    /// The connection or the request.
    pub client: Client,
    /// When the client arrived.
    pub arrived_at: Instant,
}

/// A reload whose outcome has not been reported yet.
#[derive(Default)]
pub struct UnfinishedReload {
    /// The `team reload` commands that wait for the outcome.
    pub requesters: Vec<ReloadRequester>,
    /// Why the team file could not be read, if it could not.
    pub parse_error: Option<String>,
    /// A sentence for each listener or log that could not be opened.
    pub failures: Vec<String>,
}
