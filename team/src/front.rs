//! One caller's front. It serves either a connection to the socket, as if that were stdio, or that caller's HTTP requests.

use std::{io, os::fd::OwnedFd, sync::Arc, time::Duration};

use http_body_util::{BodyExt, Full};
use hyper::{
    Request,
    body::{Body, Bytes},
    header::{CONTENT_TYPE, HOST},
};
use nix::sys::resource::Resource;
use rmcp::{
    model::{CallToolResult, JsonRpcResponse, ServerJsonRpcMessage, ServerResult},
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
    },
};
use shop_sql_config::{
    Config,
    roles::{Role, TEAM_DESCRIPTORS},
};
use shop_sql_front::{
    audit::{AuditLog, Launch},
    calls::{Budget, Calls},
    mcp,
    mcp::{Handler, Stdio},
    output,
    output::{FAILURE, SUCCESS},
    session::end_on_signal,
    start,
    supervisor_link::SupervisorLink,
};
use shop_sql_ipc::{frame, frame::HEADER_BYTES};
use shop_sql_monitor::messages::LEASE;
use shop_sql_sandbox::process;
use shop_sql_supervisor::StartError;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout_at},
};

use super::{
    clerk::{ClerkLink, Errand},
    forwarded::{Content, Forwarded, Head, MAX_BODY_BYTES, MAX_HEAD_BYTES, TIME_TO_SEND},
    link::Link,
};

/// After a signal, the errors of the cancelled calls have this long to leave.
const TIME_TO_FLUSH: Duration = Duration::from_millis(20);

type Service = StreamableHttpService<Handler, NeverSessionManager>;

pub fn run(
    config: &'static Config,
    monitor: OwnedFd,
    handed: Vec<OwnedFd>,
) -> Result<i32, StartError> {
    let mut handed = handed.into_iter();
    let [supervisor, clerk] = [(); 2].map(|()| handed.next().expect("the monitor hands both over"));
    let runtime = start::event_loop()?;
    let _inside = runtime.enter();
    let (signals, launch, monitor) =
        (start::ending_signals()?, Launch::of_this_process(), Link::to_monitor(monitor)?);
    let stdio = handed
        .next()
        .map(|connection| Stdio::new(connection.try_clone()?, connection))
        .transpose()?;
    start::confine(
        &Role::Front
            .profile(&config.policy, None)
            .with_limit(Resource::RLIMIT_NOFILE, TEAM_DESCRIPTORS),
    )?;

    let calls = Arc::new(
        calls_through(ClerkLink(clerk.into()), supervisor, &launch, config)
            .unwrap_or_else(|cause| process::exit(output::cannot_start(&cause))),
    );
    let serve = async {
        match stdio {
            Some(stdio) => mcp::serve(&calls, stdio).await,
            None => serve_requests(&calls, &monitor).await,
        }
    };
    let end = async {
        let status = end_on_signal(&signals, &calls).await.unwrap_or(FAILURE);
        sleep(TIME_TO_FLUSH).await;
        status
    };
    process::exit(runtime.block_on(async {
        let status = tokio::select! { biased; status = end => status, status = serve => status };
        calls.abandon_all().await;
        status
    }))
}

fn calls_through(
    clerk: ClerkLink,
    supervisor: OwnedFd,
    launch: &Launch,
    config: &'static Config,
) -> Result<Calls, String> {
    let clerk = Arc::new(clerk);
    let start = |_| {
        let clerk = Arc::clone(&clerk);
        let append = move |event: &str, details: &str| {
            clerk.ask(&Errand::Record { event: event.into(), details: details.into() }).map(drop)
        };
        AuditLog::start(Box::new(append), launch, config)
    };
    let audit_log = config.audit_log.as_ref().map(start).transpose()?;
    let add = Box::new(move |bytes| clerk.ask(&Errand::Spend(bytes)));
    let budget = Budget {
        limit: config.policy.limits.session_bytes,
        add,
        scope: "to this caller today (UTC)",
    };
    Ok(Calls::new(config, Arc::new(SupervisorLink::new(supervisor)), audit_log, budget))
}

/// Until the monitor hangs up, and the open requests are answered.
async fn serve_requests(calls: &Arc<Calls>, monitor: &Link) -> i32 {
    // The HTTP process has checked `Host` and `Origin`.
    let settings = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true);
    let calls = Arc::clone(calls);
    let service = Arc::new(Service::new(
        move || Ok(Handler { calls: Arc::clone(&calls) }),
        Arc::default(),
        settings,
    ));
    let mut open = JoinSet::new();
    while let Some(((), attached)) = monitor.message(&mut [0; HEADER_BYTES]).await {
        while open.try_join_next().is_some() {}
        for link in attached.into_iter().flat_map(Link::new) {
            open.spawn(answer(Arc::clone(&service), link));
        }
    }
    while open.join_next().await.is_some() {}
    SUCCESS
}

async fn answer(service: Arc<Service>, link: Link) -> io::Result<()> {
    // The deadline ends the socket, so that it cannot serve for long after its token has expired.
    let deadline = Instant::now() + LEASE + 2 * TIME_TO_SEND;
    while Instant::now() < deadline {
        let Forwarded { headers, body } =
            timeout_at(deadline, link.frame(2 * MAX_HEAD_BYTES + MAX_BODY_BYTES)).await??;
        let request = Request::post("/mcp").header(HOST, "localhost");
        let request =
            headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let request = request.body(Full::new(Bytes::from(body))).map_err(io::Error::other)?;
        let mut nothing_more = [0];
        tokio::select! {
            biased;
            content = reply(&service, request, &link) => if matches!(content?, Content::Events) { break },
            _ = link.read(&mut nothing_more) => break,
        }
    }
    Ok(())
}

async fn reply(
    service: &Service,
    request: Request<Full<Bytes>>,
    link: &Link,
) -> io::Result<Content> {
    let (head, mut body) = service.handle(request).await.into_parts();
    let begin = |content| frame::encode(&Head { status: head.status.as_u16(), content });
    if body.size_hint().exact().is_some() {
        let Ok(all) = body.collect().await.map(|all| all.to_bytes());
        let all = completed(&all).unwrap_or_else(|| all.into());
        let is_json = head.headers.get(CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
        let length = all.len() as u64;
        let content = if is_json { Content::Json(length) } else { Content::Text(length) };
        return link.write(&[begin(content), all].concat()).await.map(|()| content);
    }
    link.write(&begin(Content::Events)).await?;
    while let Some(Ok(Ok(event))) = body.frame().await.map(|part| part.map(|part| part.into_data()))
    {
        let line = event.strip_prefix(b"data: ").and_then(completed);
        link.write(
            &line.map_or_else(|| event.into(), |line| [b"data: ", &line[..], b"\n"].concat()),
        )
        .await?;
    }
    Ok(Content::Events)
}

/// A tool's result as stdio gives it, with its `structuredContent`. None for any other message.
fn completed(message: &[u8]) -> Option<Vec<u8>> {
    let JsonRpcResponse::<CallToolResult> { id, result, .. } =
        serde_json::from_slice(message).ok()?;
    let is_a_tools = !result.content.is_empty();
    is_a_tools.then(|| {
        mcp::encode(&ServerJsonRpcMessage::response(ServerResult::CallToolResult(result), id))
    })
}
