//! Serving MCP on stdio.

mod batches;
mod decoding;
mod encoding;
mod handler;
mod inbox;
mod lines;
mod outbox;
mod schemas;

use std::{io, os::fd::OwnedFd, sync::Arc, time::Duration};

use rmcp::{
    RoleServer,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    service::serve_directly,
    transport::Transport,
};
use tokio::{sync::watch, time::sleep};

use self::{batches::Batches, inbox::Inbox, lines::Lines, outbox::Outbox};
pub use self::{encoding::encode, handler::Handler};
use crate::{calls::Calls, output::SUCCESS, stream::Stream};

/// After the end of input, for calls to finish. Hosts send SIGTERM after two seconds.
const TIME_TO_FINISH: Duration = Duration::from_secs(1);
/// The host then has this long to take the last replies.
const TIME_TO_FLUSH: Duration = Duration::from_millis(250);

pub struct Stdio {
    input: Stream,
    output: Stream,
}

impl Stdio {
    /// Call before confinement.
    pub fn new(stdin: OwnedFd, stdout: OwnedFd) -> io::Result<Self> {
        Ok(Self { input: Stream::for_reading(stdin)?, output: Stream::for_writing(stdout)? })
    }
}

struct Connection {
    inbox: Inbox,
    batches: Arc<Batches>,
    host_left: watch::Sender<bool>,
}

pub async fn serve(calls: &Arc<Calls>, Stdio { input, output }: Stdio) -> i32 {
    let outbox = Arc::new(Outbox::new(output, calls.host_is_behind()));
    let batches = Arc::new(Batches::new(Arc::clone(&outbox)));
    let lines = Lines::new(input, calls.config.policy.limits.max_sql_bytes);
    let inbox = Inbox::new(lines, Arc::clone(&outbox), Arc::clone(&batches));
    let (leaving, mut host_left) = watch::channel(false);
    let connection = Connection { inbox, batches, host_left: leaving.clone() };
    // rmcp's own handshake would tie the connection to the kind of its first request, stateless or not.
    let running = serve_directly(Handler { calls: Arc::clone(calls) }, connection, None);
    let unsent = Arc::clone(&outbox);
    // Tasks of their own, so that a request wakes neither this function nor its callers.
    let served = tokio::spawn(async move {
        let _ = running.waiting().await;
        unsent.drained_to(0).await;
    });
    tokio::spawn(async move {
        outbox.flush_until_closed().await;
        leaving.send_replace(true);
    });
    let overdue = async {
        let _ = host_left.wait_for(|&left| left).await;
        sleep(TIME_TO_FINISH).await;
        calls.abandon_all().await;
        sleep(TIME_TO_FLUSH).await;
    };
    tokio::select! {
        _ = served => {}
        () = overdue => {}
    }
    SUCCESS
}

impl Transport<RoleServer> for Connection {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.batches.send(&message);
        std::future::ready(Ok(()))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let message = self.inbox.next().await;
        if message.is_none() {
            self.host_left.send_replace(true);
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
