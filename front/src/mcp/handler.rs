//! Answers the MCP requests that the rmcp library passes on.
//!
//! The only state that is kept of a connection is its `initialize` handshake, if there was one. So
//! the revisions of MCP that have a handshake and those that are stateless work alike.

use std::{future::pending, sync::Arc, time::Duration};

use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock,
        Implementation, InitializeRequestParams, InitializeResult, ListToolsResult, MetaObject,
        PaginatedRequestParams, ProgressNotificationParam, ProtocolVersion, ServerCapabilities,
        ServerConfig,
    },
    service::RequestContext,
};
use serde_json::{Value, json};
use shop_sql_messages::failure::truncate_with_mark;
use shop_sql_syntax::names::did_you_mean;
use tokio::time::sleep;

use super::{decoding::RawToolArguments, tool_list::tool_list_entry};
use crate::{
    calls::{CallDispatcher, CallOutcome, ExportProgress},
    tools::{self, OfferedTool},
};

/// The name under which the server introduces itself to an MCP host. It is the binary's name, and
/// not the name of this crate.
const SERVER_NAME: &str = "shop-sql-mcp";
/// The time between two progress notifications to the host while a tool call runs.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
/// How long a host may cache the list of tools. The list is fixed while the server runs, but a
/// cache may outlast a restart under another policy.
const TOOL_LIST_CACHE_LIFETIME_MS: u64 = 10 * 60 * 1000;
/// The key in a result's `_meta` under which stateless MCP gives the server's name and version.
const SERVER_INFO_META_KEY: &str = "io.modelcontextprotocol/serverInfo";
/// The most bytes of an unknown tool's name that the error message repeats.
const MAX_QUOTED_TOOL_NAME_BYTES: usize = 100;

/// Answers the MCP requests `initialize`, `tools/list` and `tools/call` for the rmcp library, on
/// stdio and over HTTP alike.
#[derive(Clone)]
pub struct McpRequestHandler {
    /// Runs the tool calls that the host makes.
    calls: Arc<CallDispatcher>,
    /// The server's MCP `instructions`. They are written once, since rmcp asks for them in every
    /// HTTP request.
    instructions: Arc<str>,
}

impl ServerHandler for McpRequestHandler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(server_name_and_version())
            .with_instructions(&*self.instructions)
    }

    async fn initialize(
        &self,
        mut request: InitializeRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        let result = self.negotiate_initialize(&request)?;
        // rmcp shapes its replies for the MCP revision in the stored request. So the agreed
        // revision is stored, and not the one that the host asked for.
        request.protocol_version = result.protocol_version.clone();
        context.peer.set_peer_info(request);
        Ok(result)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let config = self.calls.config;
        check_initialized_or_stateless(&context)?;
        let meta = stateless_result_meta(&context);
        let tools = tools::offered_tools(&config.policy)
            .map(|tool| tool_list_entry(tool, config))
            .collect();
        // rmcp leaves out the cache lifetime and the cache scope for the MCP revisions that lack
        // them.
        let list = ListToolsResult { meta, ..ListToolsResult::with_all_items(tools) };
        Ok(list.with_ttl_ms(TOOL_LIST_CACHE_LIFETIME_MS).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        mut context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        check_initialized_or_stateless(&context)?;
        let meta = stateless_result_meta(&context);
        let arguments = take_tool_arguments(&mut context)?;
        let export_progress = ExportProgress::default();
        // The call's future is boxed because it is large, and rmcp moves this function's future
        // several times.
        let call = Box::pin(self.calls.call_tool_with_progress(
            &request.name,
            arguments,
            context.ct.cancelled(),
            &export_progress,
        ));
        let outcome = tokio::select! {
            biased;
            outcome = call => outcome,
            never = send_progress_forever(&context, &self.calls, &export_progress) => never,
        };
        let result = match outcome {
            // The answer is put in only as text. `encoding.rs` repeats it as `structuredContent`.
            CallOutcome::Answered(answer) => {
                CallToolResult::success(vec![ContentBlock::text(answer.json)])
            }
            CallOutcome::Failed(failure) => {
                CallToolResult::error(vec![ContentBlock::text(failure.to_json())])
            }
            CallOutcome::NotOffered => return Err(self.unknown_tool_error(&request.name)),
            // If the host itself cancelled the call, rmcp does not send this error.
            CallOutcome::Cancelled => {
                let cause =
                    "The call was stopped, as the server is ending or its rules have changed.";
                return Err(ErrorData::internal_error(cause, None));
            }
        };
        Ok(result.with_meta(meta).into())
    }
}

impl McpRequestHandler {
    /// Makes a handler whose tool calls are run by `calls`.
    pub fn new(calls: Arc<CallDispatcher>) -> Self {
        let instructions = tools::server_instructions(&calls.config.policy, calls.config.is_sample);
        Self { calls, instructions: instructions.into() }
    }

    /// Returns the JSON-RPC error for a call of a tool that the policy does not offer. The error
    /// suggests an offered tool with a similar name.
    fn unknown_tool_error(&self, tool_name: &str) -> ErrorData {
        let offered_names = tools::offered_tools(&self.calls.config.policy).map(OfferedTool::name);
        let did_you_mean = did_you_mean(tool_name, offered_names);
        let quoted_name = truncate_with_mark(tool_name, MAX_QUOTED_TOOL_NAME_BYTES);
        ErrorData::invalid_params(format!("Unknown tool: {quoted_name}.{did_you_mean}"), None)
    }
}

/// Takes the arguments that `decoding.rs` has moved out of a `tools/call` request. On stdio they are
/// among the request's extensions, and over HTTP among those of the HTTP request.
fn take_tool_arguments(context: &mut RequestContext<RoleServer>) -> Result<Value, ErrorData> {
    let arguments = match context.extensions.get_mut::<http::request::Parts>() {
        Some(http_request) => http_request.extensions.remove(),
        None => context.extensions.remove(),
    };
    match arguments {
        Some(RawToolArguments(arguments)) => Ok(arguments),
        None => Err(ErrorData::internal_error("The call's arguments were lost.", None)),
    }
}

/// Returns the name and the version under which the server introduces itself to an MCP host.
fn server_name_and_version() -> Implementation {
    Implementation::new(SERVER_NAME, env!("CARGO_PKG_VERSION"))
}

/// Fails unless a request either follows an `initialize` handshake, or has the `_meta` keys that
/// stateless MCP requires in place of one.
fn check_initialized_or_stateless(context: &RequestContext<RoleServer>) -> Result<(), ErrorData> {
    if context.peer.peer_info().is_some() {
        return Ok(());
    }
    let missing_keys = context.meta.missing_required_keys(&ProtocolVersion::NO_INITIALIZE);
    if missing_keys.is_empty() {
        return Ok(());
    }
    let advice = format!(
        "Send initialize first, or put these in the request's _meta: {}.",
        missing_keys.join(", ")
    );
    Err(ErrorData::invalid_params(advice, None))
}

/// Returns the `_meta` that names this server in the result of a stateless MCP request. Returns
/// `None` for a request that is not stateless.
fn stateless_result_meta(context: &RequestContext<RoleServer>) -> Option<MetaObject> {
    let is_stateless = context.meta.protocol_version().is_some();
    if !is_stateless {
        return None;
    }
    let server_info = (SERVER_INFO_META_KEY.into(), json!(server_name_and_version()));
    Some(MetaObject([server_info].into_iter().collect()))
}

/// Sends the host a progress notification every second, if its request asked for them, and never
/// returns. A host that resets its own timeout on progress can then wait for a slow query.
async fn send_progress_forever(
    context: &RequestContext<RoleServer>,
    calls: &CallDispatcher,
    export_progress: &ExportProgress,
) -> CallOutcome {
    if let Some(token) = context.meta.get_progress_token() {
        for seconds in 1u32.. {
            sleep(PROGRESS_INTERVAL).await;
            let message = match (export_progress.rows_written(), calls.sealed_copy_progress_mib()) {
                (rows @ 1.., _) => format!("Exporting: {rows} rows so far"),
                (0, Some(mib)) => format!("Copying the visible data: {mib} MiB so far"),
                (0, None) => format!("Running for {seconds} s"),
            };
            let progress = ProgressNotificationParam::new(token.clone(), seconds.into());
            // A notification fails only once the call is cancelled or the host has disconnected, so
            // its error is ignored.
            let _ = context.peer.notify_progress(progress.with_message(message)).await;
        }
    }
    pending().await
}
