//! Serving MCP on stdio.

mod encoding;
mod handler;
mod inbox;
mod lines;
mod outbox;
mod schemas;

use std::{io, os::fd::OwnedFd, sync::Arc, time::Duration};

use rmcp::{
    RoleServer, ServiceExt,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};
use tokio::{
    sync::{Mutex, watch},
    time::sleep,
};

use self::{handler::Handler, inbox::Inbox, lines::Lines, outbox::Outbox};
use crate::{calls::Calls, output::SUCCESS, stream::Stream};

/// After the end of input, for calls to finish. Hosts send SIGTERM after two seconds.
const TIME_TO_FINISH: Duration = Duration::from_secs(1);
/// After that, for the last replies to be taken.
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

#[derive(Clone)]
struct Connection {
    inbox: Arc<Mutex<Inbox>>,
    outbox: Arc<Outbox>,
    host_left: watch::Sender<bool>,
}

pub async fn serve(calls: &Arc<Calls>, Stdio { input, output }: Stdio) -> i32 {
    let outbox = Arc::new(Outbox::new(output, calls.host_is_behind()));
    let inbox = Inbox::new(Lines::new(input, calls.config.policy.limits.max_sql_bytes), Arc::clone(&outbox));
    let connection =
        Connection { inbox: Arc::new(Mutex::new(inbox)), outbox, host_left: watch::Sender::new(false) };
    let session = connection.clone();
    let mut host_left = connection.host_left.subscribe();
    let handler = Handler(Arc::clone(calls));
    // Tasks of their own, so that a request wakes neither this function nor its callers.
    let served = tokio::spawn(async move {
        // A failed handshake ends rmcp's session, and the host may try again.
        while !*session.host_left.borrow() {
            if let Ok(running) = handler.clone().serve(session.clone()).await {
                let _ = running.waiting().await;
            }
        }
        session.outbox.drained_to(0).await;
    });
    tokio::spawn(async move {
        connection.outbox.flush_until_closed().await;
        connection.host_left.send_replace(true);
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
        self.outbox.send(&message);
        std::future::ready(Ok(()))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let message = self.inbox.lock().await.next().await;
        if message.is_none() {
            self.host_left.send_replace(true);
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
