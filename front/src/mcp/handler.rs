//! The server as rmcp sees it. It remembers only whether there was a handshake, so every protocol revision works alike.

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
use serde_json::json;
use shop_sql_messages::failure::cut;
use shop_sql_syntax::names::suggestion;
use tokio::time::sleep;

use super::{decoding::Arguments, schemas};
use crate::{
    calls::{Calls, Outcome},
    tools::{self, Offered},
};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
/// The list is fixed while the server runs, but a host's cache may outlast a restart under another policy.
const TOOL_LIST_LIFETIME_MS: u64 = 10 * 60 * 1000;
const SERVER_INFO_KEY: &str = "io.modelcontextprotocol/serverInfo";

pub struct Handler {
    pub calls: Arc<Calls>,
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let config = self.calls.config;
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(server_info())
            .with_instructions(tools::instructions(&config.policy, config.is_sample))
    }

    async fn initialize(
        &self,
        mut request: InitializeRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        let result = self.negotiate_initialize(&request)?;
        // Replies take the shape of this revision, so it must be the agreed one.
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
        let meta = result_meta(&context)?;
        let tools =
            tools::offered(&config.policy).map(|tool| schemas::declare(tool, config)).collect();
        // rmcp leaves the hints out for the revisions that lack them.
        let list = ListToolsResult { meta, ..ListToolsResult::with_all_items(tools) };
        Ok(list.with_ttl_ms(TOOL_LIST_LIFETIME_MS).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        mut context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let meta = result_meta(&context)?;
        let beside = context.extensions.remove().map(|Arguments(arguments)| arguments);
        let arguments = beside.unwrap_or_else(|| request.arguments.unwrap_or_default().into());
        // On the heap, since rmcp moves this function's state several times, and the call's is large.
        let call = Box::pin(self.calls.call(&request.name, arguments, context.ct.cancelled()));
        let outcome = tokio::select! {
            biased;
            outcome = call => outcome,
            never = report_progress(&context, &self.calls) => never,
        };
        match outcome {
            // `encoding` adds `structuredContent`.
            Outcome::Answered(answer) => {
                Ok(CallToolResult::success(vec![ContentBlock::text(answer.json)])
                    .with_meta(meta)
                    .into())
            }
            Outcome::Failed(failure) => {
                Ok(CallToolResult::error(vec![ContentBlock::text(failure.to_json())])
                    .with_meta(meta)
                    .into())
            }
            Outcome::NotOffered => {
                let near = suggestion(
                    &request.name,
                    tools::offered(&self.calls.config.policy).map(Offered::name),
                );
                Err(ErrorData::invalid_params(
                    format!("Unknown tool: {}.{near}", cut(&request.name, 100)),
                    None,
                ))
            }
            // rmcp drops this if the host itself cancelled.
            Outcome::Cancelled => Err(ErrorData::internal_error(
                "The call was stopped, as the server is ending or its rules have changed.",
                None,
            )),
        }
    }
}

fn server_info() -> Implementation {
    Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
}

/// A stateless result names its server. Fails if the request neither is stateless nor follows a handshake.
fn result_meta(context: &RequestContext<RoleServer>) -> Result<Option<MetaObject>, ErrorData> {
    if context.peer.peer_info().is_none() {
        let missing = context.meta.missing_required_keys(&ProtocolVersion::NO_INITIALIZE);
        if !missing.is_empty() {
            let cure = format!(
                "Send initialize first, or put these in the request's _meta: {}.",
                missing.join(", ")
            );
            return Err(ErrorData::invalid_params(cure, None));
        }
    }
    let named =
        |_| MetaObject([(SERVER_INFO_KEY.into(), json!(server_info()))].into_iter().collect());
    Ok(context.meta.protocol_version().map(named))
}

/// Lets a host that resets its own timeout on progress wait for a slow query. Never returns.
async fn report_progress(context: &RequestContext<RoleServer>, calls: &Calls) -> Outcome {
    if let Some(token) = context.meta.get_progress_token() {
        for seconds in 1u32.. {
            sleep(PROGRESS_INTERVAL).await;
            let progress = ProgressNotificationParam::new(token.clone(), seconds.into());
            let message = calls.copying().map_or(format!("Running for {seconds} s"), |mib| {
                format!("Copying the visible data: {mib} MiB so far")
            });
            // It fails only once the call is cancelled or the host has left.
            let _ = context.peer.notify_progress(progress.with_message(message)).await;
        }
    }
    pending().await
}
