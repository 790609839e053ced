//! What a request is answered, by its head alone. No body is read before its token is found good.

use std::sync::Arc;

use hyper::{
    HeaderMap, Method, Request, StatusCode, Uri,
    body::{Body, Incoming},
    header::{self, HeaderName, HeaderValue},
};
use serde_json::json;
use shop_sql_monitor::messages::{Door, Fault, Grounds, Refusal};

use super::{
    admissions::{Admissions, MAX_OPEN_PER_CALLER},
    connections::Connection,
    forwarding::{Response, error, forward, whole},
};
use crate::forwarded::MAX_HEAD_BYTES;

const METADATA: &str = "/.well-known/oauth-protected-resource";

pub struct Routes {
    door: Door,
    /// That of the URL, which a proxy may pass on or replace with `/mcp`.
    path: String,
    metadata_url: String,
    pub admissions: Admissions,
}

impl Routes {
    pub fn new(door: Door, admissions: Admissions) -> Self {
        let url: Uri = door.url.parse().expect("the monitor has checked it");
        let path = url.path().trim_end_matches('/').to_owned();
        let site = door.url.trim_end_matches('/').strip_suffix(&path).unwrap_or_default();
        Self { metadata_url: format!("{site}{METADATA}{path}"), door, path, admissions }
    }

    pub async fn respond(
        &self,
        request: Request<Incoming>,
        connection: &Arc<Connection>,
    ) -> Response {
        let headers = request.headers();
        let is_among = |name, allowed: &[String]| {
            only(headers, name)
                .is_some_and(|own| allowed.iter().any(|allowed| allowed.eq_ignore_ascii_case(own)))
        };
        let origin = headers.get(header::ORIGIN).cloned();
        let is_foreign = origin.is_some() && !is_among(header::ORIGIN, &self.door.origins);
        let has_body = !request.body().is_end_stream();
        // Hyper checks its own limit only between reads, so one large read can exceed it.
        let head_bytes: usize =
            headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
        let mut response = if head_bytes > MAX_HEAD_BYTES {
            let message =
                format!("The headers are longer than the limit of {MAX_HEAD_BYTES} bytes.");
            self.past_a_limit(error(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, &message)).await
        } else if !is_among(header::HOST, &self.door.hosts) {
            self.refuse(&self.admissions.turn_away(Fault::ForeignHost).await, false)
        } else if is_foreign {
            self.refuse(&self.admissions.turn_away(Fault::ForeignOrigin).await, false)
        } else {
            self.route(request, connection).await
        };
        // Its body may be unread, and the client must then not send another request.
        if has_body && !response.status().is_success() {
            set(&mut response, header::CONNECTION, "close");
        }
        set(&mut response, header::CACHE_CONTROL, "no-store");
        if let Some(origin) = origin.filter(|_| !is_foreign) {
            response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            set(
                &mut response,
                header::ACCESS_CONTROL_EXPOSE_HEADERS,
                "WWW-Authenticate, Retry-After",
            );
        }
        response
    }

    async fn route(&self, request: Request<Incoming>, connection: &Arc<Connection>) -> Response {
        let path = request.uri().path().trim_end_matches('/');
        let is_ours = |path: &str| path == "/mcp" || path == self.path;
        if request.method() == Method::OPTIONS && request.headers().contains_key(header::ORIGIN) {
            let mut response = whole(StatusCode::NO_CONTENT, String::new());
            set(&mut response, header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST");
            set(&mut response, header::ACCESS_CONTROL_ALLOW_HEADERS, "Authorization, *");
            return response;
        }
        if let (Some(rest), Some(issuer)) = (path.strip_prefix(METADATA), &self.door.issuer)
            && (rest.is_empty() || is_ours(rest))
        {
            let metadata = json!({ "resource": self.door.url, "authorization_servers": [issuer], "bearer_methods_supported": ["header"] });
            return whole(StatusCode::OK, metadata.to_string());
        } else if !is_ours(path) {
            return error(StatusCode::NOT_FOUND, &format!("MCP is served at {}.", self.door.url));
        }
        let credentials =
            only(request.headers(), header::AUTHORIZATION).and_then(|own| own.split_once(' '));
        let Some((_, token)) =
            credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Bearer"))
        else {
            return self.refuse(&self.admissions.turn_away(Fault::NoToken).await, false);
        };
        match self.admissions.admit(token.trim_ascii(), connection.replace_admitted(None)).await {
            Err(refusal) => self.refuse(&refusal, true),
            Ok(_) if request.method() != Method::POST => {
                let mut response = error(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "This server keeps no session, so send each message by POST.",
                );
                set(&mut response, header::ALLOW, "POST");
                response
            }
            Ok(admitted) => match self.admissions.share_of(&admitted) {
                Some(share) => match forward(request, admitted, share, connection).await {
                    Ok(response) => response,
                    Err(refusal) => self.past_a_limit(refusal).await,
                },
                None => {
                    let message =
                        format!("The caller has {MAX_OPEN_PER_CALLER} requests open already.");
                    let mut response = error(StatusCode::TOO_MANY_REQUESTS, &message);
                    set(&mut response, header::RETRY_AFTER, "1");
                    self.past_a_limit(response).await
                }
            },
        }
    }

    async fn past_a_limit(&self, refusal: Response) -> Response {
        self.admissions.turn_away(Fault::PastALimit).await;
        refusal
    }

    fn refuse(&self, refusal: &Refusal, had_a_token: bool) -> Response {
        let status = match refusal.grounds {
            Grounds::Unknown => StatusCode::UNAUTHORIZED,
            Grounds::Forbidden => StatusCode::FORBIDDEN,
            Grounds::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        };
        let mut response = error(status, &refusal.reason);
        if refusal.grounds == Grounds::Unknown {
            let invalid = if had_a_token { r#", error="invalid_token""# } else { "" };
            let metadata = self
                .door
                .issuer
                .as_ref()
                .map(|_| format!(r#", resource_metadata="{}""#, self.metadata_url));
            let challenge =
                format!(r#"Bearer realm="shop-sql-mcp"{invalid}{}"#, metadata.unwrap_or_default());
            set(&mut response, header::WWW_AUTHENTICATE, &challenge);
        } else if refusal.grounds == Grounds::Unavailable {
            set(&mut response, header::RETRY_AFTER, "5");
        }
        response
    }
}

/// None if the header is there twice, since a proxy could then have read the other one.
fn only(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    let mut all = headers.get_all(name).iter();
    all.next().filter(|_| all.next().is_none())?.to_str().ok()
}

fn set(response: &mut Response, name: HeaderName, value: &str) {
    response.headers_mut().extend(HeaderValue::from_str(value).ok().map(|value| (name, value)));
}
