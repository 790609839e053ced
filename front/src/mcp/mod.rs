//! Serves the Model Context Protocol (MCP) to a host over a pair of streams, such as stdin and
//! stdout.
//!
//! # Terms
//!
//! - The **host** is the program that sends requests for the agent, such as a chat program or an
//!   editor.
//! - A **message** is one JSON-RPC request, notification or reply, on one line.
//! - **rmcp** is the library that routes decoded requests to `McpRequestHandler`. This module does
//!   the reading, decoding and writing itself, to bound their memory and to answer a malformed
//!   line.
//! - A request either follows an `initialize` handshake, or is **stateless** and names its revision
//!   of MCP in its own `_meta`.
//! - The **backlog** is the replies that are ready, but that the host has not read.
//!
//! # A request's path
//!
//! ```text
//! input  -> lines.rs  -> inbox.rs, decoding.rs   -> rmcp -> handler.rs -> crate::calls
//! output <- outbox.rs <- batches.rs, encoding.rs <- rmcp <- handler.rs <-
//! ```
//!
//! For a caller that connects over HTTP, the team service uses `http_body.rs` in place of
//! `lines.rs` and `inbox.rs`, and neither `batches.rs` nor `outbox.rs`.
//!
//! # The states of a connection
//!
//! | State | It begins when | What the server does |
//! |---|---|---|
//! | Serving | The server starts | Reads requests, runs calls side by side, and writes each reply when it is ready |
//! | Backlogged | The backlog passes `MAX_UNSENT_BYTES` | Reads no request and starts no call, until the host has read enough |
//! | Finishing | The input ends, or the output closes | Lets the running calls finish |
//! | Flushing | Calls still run, or replies are unread, after `TIME_FOR_CALLS_TO_FINISH` | Cancels the calls, and gives the host `TIME_FOR_LAST_REPLIES` to read what is left |
//!
//! # What always holds
//!
//! 1. The host's input is not trusted. A line that is too long or malformed gets an error, and the
//!    next line is read as usual.
//! 2. The memory for a line, for unanswered batches and for waiting calls is bounded, and a backlog
//!    stops new work.
//! 3. Writing to a pipe or a socket never blocks, so a host that stops reading cannot stop the
//!    calls' time limits.
//! 4. Messages are written whole, one after another, and each on one line.
//!
//! # An example
//!
//! A host sends a request with the id 7 on a line of 100 MiB. `lines.rs` discards the line's middle
//! as it arrives. `decoding.rs` finds the id in what is left, and the host gets an error for
//! request 7. The request on the next line is served as if nothing had happened.

mod batches;
mod decoding;
mod encoding;
mod handler;
mod http_body;
mod inbox;
mod lines;
mod outbox;
mod tool_list;

use std::{io, os::fd::OwnedFd, sync::Arc, time::Duration};

use rmcp::{
    RoleServer,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    service::serve_directly,
    transport::Transport,
};
use tokio::{sync::watch, time::sleep};

use self::{batches::ReplyBatcher, inbox::Inbox, lines::HostLineReader, outbox::Outbox};
pub use self::{
    decoding::RawToolArguments,
    encoding::{add_structured_content, encode_message_line},
    handler::McpRequestHandler,
    http_body::{DecodedHttpBody, decode_http_body},
};
use crate::{calls::CallDispatcher, output::EXIT_SUCCESS, stream::AsyncDescriptor};

/// How long the running calls may go on after the host has disconnected. It is short, because hosts
/// send SIGTERM two seconds after they close the server's input.
const TIME_FOR_CALLS_TO_FINISH: Duration = Duration::from_secs(1);
/// How long the host gets to read the last replies, once the server has cancelled its remaining
/// calls in order to exit.
const TIME_FOR_LAST_REPLIES: Duration = Duration::from_millis(250);

/// The two streams over which the server talks to an MCP host.
pub struct HostStreams {
    input: AsyncDescriptor,
    output: AsyncDescriptor,
}

impl HostStreams {
    /// Registers the descriptors for a host's requests and replies with the event loop. If `stdout`
    /// is a pipe or a socket, it must be in non-blocking mode already.
    pub fn new(stdin: OwnedFd, stdout: OwnedFd) -> io::Result<Self> {
        Ok(Self {
            input: AsyncDescriptor::for_reading(stdin)?,
            output: AsyncDescriptor::for_writing(stdout)?,
        })
    }
}

/// The connection to an MCP host, in the form of a transport that the rmcp library reads and
/// writes.
struct HostTransport {
    inbox: Inbox,
    batcher: Arc<ReplyBatcher>,
    /// Is set to true when the host's input ends, which starts the server's shutdown.
    host_has_disconnected: watch::Sender<bool>,
}

/// Serves MCP to a host until that host disconnects. Returns the process's exit status.
pub async fn serve_mcp(
    calls: &Arc<CallDispatcher>,
    HostStreams { input, output }: HostStreams,
) -> i32 {
    let outbox = Arc::new(Outbox::new(output, calls.backpressure_flag()));
    let batcher = Arc::new(ReplyBatcher::new(Arc::clone(&outbox)));
    let line_reader = HostLineReader::new(input, calls.config.policy.limits.max_sql_bytes);
    let inbox = Inbox::new(line_reader, Arc::clone(&outbox), Arc::clone(&batcher));
    let (disconnect_sender, mut disconnect_receiver) = watch::channel(false);
    let transport =
        HostTransport { inbox, batcher, host_has_disconnected: disconnect_sender.clone() };
    // `serve_directly` skips rmcp's own handshake. That handshake would make the first request
    // decide whether the whole connection is stateless.
    let service = serve_directly(McpRequestHandler::new(Arc::clone(calls)), transport, None);

    // Waiting for the service and flushing the output are tasks of their own, so that a request
    // wakes neither this function nor its callers.
    let outbox_to_drain = Arc::clone(&outbox);
    let all_replies_sent = tokio::spawn(async move {
        let _ = service.waiting().await;
        outbox_to_drain.wait_until_unsent_at_most(0).await;
    });
    tokio::spawn(async move {
        outbox.flush_until_closed().await;
        disconnect_sender.send_replace(true);
    });
    let shutdown_time_is_up = async {
        let _ = disconnect_receiver.wait_for(|&has_disconnected| has_disconnected).await;
        sleep(TIME_FOR_CALLS_TO_FINISH).await;
        calls.cancel_all_calls().await;
        sleep(TIME_FOR_LAST_REPLIES).await;
    };
    tokio::select! {
        _ = all_replies_sent => {}
        () = shutdown_time_is_up => {}
    }
    EXIT_SUCCESS
}

impl Transport<RoleServer> for HostTransport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.batcher.send_or_hold_for_batch(&message);
        std::future::ready(Ok(()))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let message = self.inbox.next_message().await;
        if message.is_none() {
            self.host_has_disconnected.send_replace(true);
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
