//! The server as rmcp sees it. It keeps no session state, so every protocol revision works alike.

use std::{future::pending, sync::Arc, time::Duration};

use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};
use shop_sql_lexer::names::suggestion;
use shop_sql_wire::failure::cut;
use tokio::time::sleep;

use super::{inbox::Arguments, schemas};
use crate::{
    calls::{Calls, Outcome},
    tools::{self, Offered},
};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Handler(pub Arc<Calls>);

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let config = self.0.config;
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION")))
            .with_instructions(tools::instructions(&config.policy, config.database.is_none()))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let config = self.0.config;
        Ok(ListToolsResult::with_all_items(
            tools::offered(&config.policy).map(|tool| schemas::declare(tool, config)).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        mut context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = context.extensions.remove().map(|Arguments(arguments)| arguments).unwrap_or_default();
        let call = self.0.call(&request.name, arguments, context.ct.cancelled());
        let outcome = tokio::select! {
            biased;
            outcome = call => outcome,
            never = report_progress(&context) => never,
        };
        match outcome {
            // `encoding` adds `structuredContent`.
            Outcome::Answered(answer) => {
                Ok(CallToolResult::success(vec![ContentBlock::text(answer.json)]).into())
            }
            Outcome::Failed(failure) => {
                Ok(CallToolResult::error(vec![ContentBlock::text(failure.to_json())]).into())
            }
            Outcome::NotOffered => {
                let near =
                    suggestion(&request.name, tools::offered(&self.0.config.policy).map(Offered::name));
                Err(ErrorData::invalid_params(
                    format!("Unknown tool: {}.{near}", cut(&request.name, 100)),
                    None,
                ))
            }
            // rmcp drops this if the host itself cancelled.
            Outcome::Cancelled => {
                Err(ErrorData::internal_error("The call was stopped, as the server is ending.", None))
            }
        }
    }
}

/// Lets a host that resets its own timeout on progress wait for a slow query. Never returns.
async fn report_progress(context: &RequestContext<RoleServer>) -> Outcome {
    if let Some(token) = context.meta.get_progress_token() {
        for seconds in 1u32.. {
            sleep(PROGRESS_INTERVAL).await;
            let progress = ProgressNotificationParam::new(token.clone(), seconds.into());
            // It fails only once the call is cancelled or the host has left.
            let _ =
                context.peer.notify_progress(progress.with_message(format!("Running for {seconds} s"))).await;
        }
    }
    pending().await
}
