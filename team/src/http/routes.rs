//! Decides from an HTTP request's method, path and headers how the request is answered. No body is
//! read before the monitor has accepted the request's token.

use std::sync::Arc;

use hyper::{
    HeaderMap, Method, Request, StatusCode, Uri,
    body::{Body, Incoming},
    header::{self, HeaderName},
};
use serde_json::json;
use shop_sql_ipc::team::{CallerRefusal, CallerRefusalKind, HttpEndpoint, HttpRejection};

use super::{
    authentication::{Authenticator, MAX_OPEN_REQUESTS_PER_CALLER},
    connections::{ClientConnection, EvictionRank},
    forwarding::forward_request,
    health::{HealthChecker, is_health_check},
    responses::{HttpResponse, add_header, error_response, json_response},
    server::Responder,
};
use crate::forwarded::MAX_REQUEST_HEADER_BYTES;

/// The URL path at which an OAuth client finds out which authorization server issues this service's
/// tokens.
const OAUTH_METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

/// Answers the HTTP process's requests: checks each one, and forwards the valid ones to a front.
pub struct HttpRouter {
    /// The service's public URL, and the `Host` and `Origin` headers that it accepts.
    endpoint: HttpEndpoint,
    /// The path of the service's public URL, without a final slash. A proxy may pass this path on,
    /// or replace it with `/mcp`, so both are served.
    public_path: String,
    /// The public URL of the service's OAuth metadata, which a 401 response names.
    oauth_metadata_url: String,
    /// The channel through which the monitor is asked about tokens.
    pub authenticator: Authenticator,
    /// The socket through which the clerk is asked about the log.
    health: HealthChecker,
}

/// Whether a refused HTTP request had a bearer token. A 401 response says if the token was invalid.
#[derive(Clone, Copy, PartialEq)]
enum BearerTokenState {
    /// The request had a token, and the monitor has refused it.
    Refused,
    /// The request had no token, or was rejected before its token was looked at.
    NotChecked,
}

impl HttpRouter {
    /// Makes the router for the service at `endpoint`, whose URL the monitor has checked.
    pub fn new(
        endpoint: HttpEndpoint,
        authenticator: Authenticator,
        health: HealthChecker,
    ) -> Self {
        let url: Uri = endpoint.url.parse().expect("the monitor has checked it");
        let public_path = url.path().trim_end_matches('/').to_owned();
        let site =
            endpoint.url.trim_end_matches('/').strip_suffix(&public_path).unwrap_or_default();
        let oauth_metadata_url = format!("{site}{OAUTH_METADATA_PATH}{public_path}");
        Self { endpoint, public_path, oauth_metadata_url, authenticator, health }
    }
}

impl Responder for HttpRouter {
    /// Answers one HTTP request. Checks the size of its headers, its `Host` and its `Origin`,
    /// routes it, and adds the headers that every response gets.
    async fn respond(
        &self,
        request: Request<Incoming>,
        connection: &Arc<ClientConnection>,
    ) -> HttpResponse {
        let headers = request.headers();
        let origin = headers.get(header::ORIGIN).cloned();
        let origin_is_allowed =
            header_is_among(headers, header::ORIGIN, &self.endpoint.allowed_origins);
        let host_is_allowed = header_is_among(headers, header::HOST, &self.endpoint.allowed_hosts);
        let has_body = !request.body().is_end_stream();
        // The headers are measured here too, because hyper checks its own limit only between reads,
        // and one large read can exceed that limit.
        let header_bytes: usize =
            headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();

        // A probe asks by an address, and so with a `Host` that the team file cannot know.
        let mut response = if is_health_check(&request) {
            self.health.respond().await
        } else if header_bytes > MAX_REQUEST_HEADER_BYTES {
            let message = format!(
                "The headers are longer than the limit of {MAX_REQUEST_HEADER_BYTES} bytes."
            );
            self.reject_over_limit(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, &message).await
        } else if !host_is_allowed {
            self.log_and_reject(HttpRejection::HostNotAllowed).await
        } else if origin.is_some() && !origin_is_allowed {
            self.log_and_reject(HttpRejection::OriginNotAllowed).await
        } else {
            self.route_by_path(request, connection).await
        };

        // A failed request's body may be unread, so the client must not send another request on the
        // same connection.
        if has_body && !response.status().is_success() {
            add_header(&mut response, header::CONNECTION, "close");
        }
        add_header(&mut response, header::CACHE_CONTROL, "no-store");
        if origin_is_allowed && let Some(origin) = origin {
            response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            add_header(
                &mut response,
                header::ACCESS_CONTROL_EXPOSE_HEADERS,
                "WWW-Authenticate, Retry-After",
            );
        }
        response
    }
}

impl HttpRouter {
    /// Answers a browser's CORS preflight or a request for the OAuth metadata, neither of which
    /// needs a token. Passes a request for the MCP path on, and answers any other path with 404.
    async fn route_by_path(
        &self,
        request: Request<Incoming>,
        connection: &Arc<ClientConnection>,
    ) -> HttpResponse {
        let is_preflight =
            request.method() == Method::OPTIONS && request.headers().contains_key(header::ORIGIN);
        if is_preflight {
            let mut response = json_response(StatusCode::NO_CONTENT, String::new());
            add_header(&mut response, header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST");
            add_header(&mut response, header::ACCESS_CONTROL_ALLOW_HEADERS, "Authorization, *");
            return response;
        }
        let path = request.uri().path().trim_end_matches('/');
        if let Some(issuer) = &self.endpoint.oauth_issuer
            && self.is_oauth_metadata_path(path)
        {
            let mut metadata = json!({
                "resource": self.endpoint.url,
                "authorization_servers": [issuer],
                "bearer_methods_supported": ["header"],
            });
            if !self.endpoint.oauth_scopes.is_empty() {
                metadata["scopes_supported"] = json!(self.endpoint.oauth_scopes);
            }
            return json_response(StatusCode::OK, metadata.to_string());
        }
        if !self.is_mcp_path(path) {
            let message = format!("MCP is served at {}.", self.endpoint.url);
            return error_response(StatusCode::NOT_FOUND, &message);
        }
        self.authenticate_and_forward(request, connection).await
    }

    /// Returns whether MCP is served at this URL path, which has no final slash.
    fn is_mcp_path(&self, path: &str) -> bool {
        path == "/mcp" || path == self.public_path
    }

    /// Returns whether this URL path asks for the OAuth metadata of the site or of its MCP path.
    fn is_oauth_metadata_path(&self, path: &str) -> bool {
        let Some(resource_path) = path.strip_prefix(OAUTH_METADATA_PATH) else { return false };
        resource_path.is_empty() || self.is_mcp_path(resource_path)
    }

    /// Has the monitor check an MCP request's bearer token, and then forwards the request to the
    /// front of the token's caller.
    async fn authenticate_and_forward(
        &self,
        request: Request<Incoming>,
        connection: &Arc<ClientConnection>,
    ) -> HttpResponse {
        let Some(token) = bearer_token(request.headers()) else {
            return self.log_and_reject(HttpRejection::NoToken).await;
        };
        let previous = connection.take_accepted_token();
        connection.queue_for_eviction(EvictionRank::AwaitsVerdict);
        let verdict = self.authenticator.authenticate(token, previous).await;
        connection.queue_for_eviction(EvictionRank::Idle);
        let accepted = match verdict {
            Ok(accepted) => accepted,
            Err(refusal) => return self.refusal_response(&refusal, BearerTokenState::Refused),
        };
        if request.method() != Method::POST {
            let message = "This server keeps no session, so send each message by POST.";
            let mut response = error_response(StatusCode::METHOD_NOT_ALLOWED, message);
            add_header(&mut response, header::ALLOW, "POST");
            return response;
        }
        let permit = self.authenticator.try_open_request(&accepted);
        let Some(permit) = permit else {
            let message =
                format!("The caller has {MAX_OPEN_REQUESTS_PER_CALLER} requests open already.");
            let mut response =
                self.reject_over_limit(StatusCode::TOO_MANY_REQUESTS, &message).await;
            add_header(&mut response, header::RETRY_AFTER, "1");
            return response;
        };
        match forward_request(request, accepted, permit, connection).await {
            Ok(response) => response,
            Err(invalid) => self.reject_over_limit(invalid.status, &invalid.message).await,
        }
    }

    /// Has the monitor log that a request was malformed or passed a limit, and returns the error
    /// response for that request.
    async fn reject_over_limit(&self, status: StatusCode, message: &str) -> HttpResponse {
        self.authenticator.log_rejection(HttpRejection::LimitExceeded).await;
        error_response(status, message)
    }

    /// Has the monitor log why a request was rejected, and returns the error response for that
    /// reason.
    async fn log_and_reject(&self, rejection: HttpRejection) -> HttpResponse {
        self.authenticator.log_rejection(rejection).await;
        self.refusal_response(&rejection.to_refusal(), BearerTokenState::NotChecked)
    }

    /// Makes the 401, 403 or 503 response for a refused request.
    fn refusal_response(&self, refusal: &CallerRefusal, token: BearerTokenState) -> HttpResponse {
        match refusal.kind {
            CallerRefusalKind::Unauthenticated => {
                let mut response = error_response(StatusCode::UNAUTHORIZED, &refusal.reason);
                add_header(&mut response, header::WWW_AUTHENTICATE, &self.bearer_challenge(token));
                response
            }
            CallerRefusalKind::Forbidden => error_response(StatusCode::FORBIDDEN, &refusal.reason),
            CallerRefusalKind::Unavailable => {
                let mut response = error_response(StatusCode::SERVICE_UNAVAILABLE, &refusal.reason);
                add_header(&mut response, header::RETRY_AFTER, "5");
                response
            }
        }
    }

    /// Returns the value of a 401 response's `WWW-Authenticate` header, which asks for a bearer
    /// token.
    fn bearer_challenge(&self, token: BearerTokenState) -> String {
        let mut challenge = String::from(r#"Bearer realm="shop-sql-mcp""#);
        if token == BearerTokenState::Refused {
            challenge += r#", error="invalid_token""#;
        }
        if self.endpoint.oauth_issuer.is_some() {
            challenge += &format!(r#", resource_metadata="{}""#, self.oauth_metadata_url);
        }
        if !self.endpoint.oauth_scopes.is_empty() {
            challenge += &format!(r#", scope="{}""#, self.endpoint.oauth_scopes.join(" "));
        }
        challenge
    }
}

/// Returns the token of a request's `Authorization: Bearer TOKEN` header, if there is one such
/// header.
fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = single_header_value(headers, header::AUTHORIZATION)?.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("Bearer") {
        return None;
    }
    Some(token.trim_ascii())
}

/// Returns whether a request has the header `name` exactly once, with one of the `allowed` values
/// in any letter case.
fn header_is_among(headers: &HeaderMap, name: HeaderName, allowed: &[String]) -> bool {
    let Some(value) = single_header_value(headers, name) else { return false };
    allowed.iter().any(|allowed_value| allowed_value.eq_ignore_ascii_case(value))
}

/// Returns the value of a header that a request has exactly once. A repeated header gives `None`,
/// since a proxy before this service could have acted on the other value.
fn single_header_value(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    let mut values = headers.get_all(name).iter();
    let first = values.next()?;
    let second = values.next();
    if second.is_some() {
        return None;
    }
    first.to_str().ok()
}
