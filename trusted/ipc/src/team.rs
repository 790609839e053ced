//! The messages between the team's monitor and three of its children: the HTTP process, the token
//! checker and the clerk. The monitor crate's opening page has a table of what each child may send.

use std::{path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

/// The size of a buffer that holds any message between the monitor and a child. The longest
/// messages hold a bearer token, whose length the limit on HTTP headers bounds.
pub const MAX_MONITOR_MESSAGE_BYTES: usize = 64 << 10;

/// How long the HTTP process may reuse the monitor's acceptance of a token. During this lease, more
/// requests with that token go to the caller's front on the same socket, without the monitor.
pub const TOKEN_LEASE_DURATION: Duration = Duration::from_secs(1);

/// The URL at which the team service offers MCP over HTTP, and the headers that it accepts there.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct HttpEndpoint {
    /// The URL that clients use, such as `https://data.example.com/mcp`.
    pub url: String,
    /// The accepted values of a request's `Host` header.
    pub allowed_hosts: Vec<String>,
    /// The accepted values of a request's `Origin` header.
    pub allowed_origins: Vec<String>,
    /// The URL of the OAuth authorization server, if the service accepts signed tokens.
    pub oauth_issuer: Option<String>,
    /// The scopes that a client is told to ask the OAuth authorization server for.
    pub oauth_scopes: Vec<String>,
}

/// The OAuth authorization server whose signed tokens the team service accepts, with its public
/// keys.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct OAuthIssuer {
    /// The issuer's name, which a token's `iss` claim must equal.
    pub name: String,
    /// The name of this service, which a token's `aud` claim must hold.
    pub audience: String,
    /// The path of the file that holds the issuer's public keys.
    pub jwks_file: PathBuf,
    /// The issuer's public keys, as the text of a JSON Web Key Set.
    pub jwks_text: String,
}

/// Everything that the HTTP process may send to the monitor.
#[derive(Serialize, Deserialize)]
pub enum HttpToMonitor {
    /// Asks the monitor whose bearer token this is. The reply is a `TokenVerdict` with the same id.
    CheckToken {
        /// The number by which the HTTP process will recognize the monitor's reply.
        request_id: u64,
        /// The bearer token, as the client sent it.
        token: String,
    },
    /// Tells the monitor that a client has left before its token was checked. There is no reply.
    CancelCheck {
        /// The id of the `CheckToken` request whose verdict is not needed.
        request_id: u64,
    },
    /// Tells the monitor, for the audit log, that the HTTP process has rejected a request by
    /// itself. There is no reply.
    LogRejection(HttpRejection),
    /// Answers `ListBusyCallers` with the ids of the callers who have open requests.
    BusyCallers(Vec<u32>),
}

/// Why the HTTP process has rejected a request by itself. The reasons are fixed, so that the HTTP
/// process cannot write text of its own into the audit log.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum HttpRejection {
    /// The request has no bearer token.
    NoToken,
    /// The request's `Host` header is not among the accepted values.
    HostNotAllowed,
    /// The request's `Origin` header is not among the accepted values.
    OriginNotAllowed,
    /// The request is too large, too slow or malformed, or its caller has too many requests open.
    LimitExceeded,
}

impl HttpRejection {
    /// Returns the refusal, with its sentence for the client and the audit log, for this rejection.
    pub fn to_refusal(self) -> CallerRefusal {
        match self {
            Self::NoToken => CallerRefusal::unauthenticated(
                "The request has no header Authorization: Bearer TOKEN.",
            ),
            Self::HostNotAllowed => CallerRefusal::forbidden(
                "The request's Host is not that of listen.url, nor in listen.hosts.",
            ),
            Self::OriginNotAllowed => {
                CallerRefusal::forbidden("The request's Origin is not in listen.origins.")
            }
            Self::LimitExceeded => CallerRefusal::forbidden(
                "The request is too large, too slow, malformed or one too many.",
            ),
        }
    }
}

/// Everything that the monitor sends to the HTTP process.
#[derive(Serialize, Deserialize)]
pub enum MonitorToHttp {
    /// The monitor's answer about one bearer token.
    Verdict(TokenVerdict),
    /// The monitor is about to reload the team file, so the HTTP process must not reuse any earlier
    /// verdict, and must show each token again.
    EndLeases,
    /// Ends the leases too, and asks which callers have open requests. The monitor then knows that
    /// any other caller's front is idle, until it sends a verdict for that caller.
    ListBusyCallers,
}

/// The monitor's answer to the HTTP process about one bearer token. If the token is accepted, a
/// socket to its caller's front is attached to the message.
#[derive(Serialize, Deserialize)]
pub struct TokenVerdict {
    /// The id of the `CheckToken` request that this verdict answers.
    pub request_id: u64,
    /// The number that identifies the token's caller, or why the token is refused.
    pub caller_id: Result<u32, CallerRefusal>,
    /// Whether the HTTP process may reuse this verdict for `TOKEN_LEASE_DURATION`. A token that
    /// expires within that time gets no lease.
    pub is_leased: bool,
}

/// Why the team service does not serve a connection or an HTTP request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallerRefusal {
    /// The kind of refusal, which decides the HTTP status.
    pub kind: CallerRefusalKind,
    /// A sentence that explains the refusal to the client and in the audit log.
    pub reason: String,
    /// The name of the refused caller. The name is known only if the caller's credential was valid.
    pub caller_name: Option<String>,
}

/// The kinds of reason for which the team service refuses a connection or an HTTP request.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum CallerRefusalKind {
    /// The client's credential is missing, unknown or invalid. The HTTP status is 401.
    Unauthenticated,
    /// The team file does not allow this caller or this request. The HTTP status is 403.
    Forbidden,
    /// The service cannot take the request at the moment. The HTTP status is 503.
    Unavailable,
}

impl CallerRefusal {
    /// Makes a refusal for a credential that is missing, unknown or invalid.
    pub fn unauthenticated(reason: impl Into<String>) -> Self {
        Self { kind: CallerRefusalKind::Unauthenticated, reason: reason.into(), caller_name: None }
    }

    /// Makes a refusal for a caller or a request that the team file does not allow.
    pub fn forbidden(reason: impl Into<String>) -> Self {
        Self { kind: CallerRefusalKind::Forbidden, reason: reason.into(), caller_name: None }
    }

    /// Makes a refusal for a request that the service cannot take at the moment.
    pub fn unavailable(reason: impl Into<String>) -> Self {
        Self { kind: CallerRefusalKind::Unavailable, reason: reason.into(), caller_name: None }
    }

    /// Returns this refusal with the name of the refused caller added.
    pub fn with_caller_name(self, caller_name: &str) -> Self {
        Self { caller_name: Some(caller_name.into()), ..self }
    }
}

/// The SHA-256 hash of one of the issuer's public keys.
pub type KeyFingerprint = [u8; 32];

/// Everything that the monitor sends to the token checker.
#[derive(Serialize, Deserialize)]
pub enum MonitorToChecker {
    /// Asks about this bearer token. The reply is a `TokenCheckResult`.
    CheckToken(String),
    /// Asks about the issuer's keys. The reply is a `Result` of a `KeySetReport`, or of a sentence
    /// that says why the whole set cannot be used.
    ReportOnKeys,
}

/// The token checker's report on the issuer's keys.
#[derive(Serialize, Deserialize)]
pub struct KeySetReport {
    /// The keys that can verify a token.
    pub usable: Vec<KeyFingerprint>,
    /// A sentence for each other key, which names the key and says why it cannot be used.
    pub unusable: Vec<String>,
}

/// A signed token that the token checker has found valid.
#[derive(Serialize, Deserialize)]
pub struct VerifiedToken {
    /// The token's claims, as JSON text.
    pub claims_json: String,
    /// The key that has signed the token.
    pub signing_key: KeyFingerprint,
}

/// The token checker's reply about a signed token. An error is a sentence that says why the token is
/// invalid.
pub type TokenCheckResult = Result<VerifiedToken, String>;

/// Everything that the monitor sends to the clerk, the process that writes the team's audit log.
#[derive(Serialize, Deserialize)]
pub enum MonitorToClerk {
    /// Makes the clerk write all later records to the attached audit log. The first descriptor is
    /// open for appending, and the second, if the log can be read, for reading. Without any
    /// descriptor, the clerk writes no log.
    SwitchLog {
        /// How many bytes of audit records one caller may cause in a day.
        daily_bytes_per_caller: u64,
    },
    /// Gives the clerk the attached socket, which leads to a new front. The clerk records whatever
    /// arrives on that socket under this caller's name.
    AddFront {
        /// The name of the front's caller, such as `user:alice`.
        caller_name: String,
        /// The name of the caller's role in the team file.
        role_name: String,
        /// The claims for each record of a call, as the text of a JSON object, if there are any.
        logged_claims: Option<String>,
        /// The number that identifies the caller's counters in the clerk's usage file.
        caller_id: u32,
    },
    /// Makes the clerk log an event of the service itself, such as a reload or a refusal.
    LogServiceEvent {
        /// The name of the event, for the record's `event` key.
        event: String,
        /// The name of the caller whom the event concerns, if there is one.
        caller_name: Option<String>,
        /// The record's other keys and values, as the text of a JSON object.
        details: String,
    },
    /// Gives the clerk the attached socket, on which the metrics process asks for the metrics.
    AddMetricsReader,
    /// Tells the clerk the monitor's own figures, for the metrics.
    SetFigures(MonitorFigures),
}

/// What only the monitor knows of the service's state. No figure names a caller.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct MonitorFigures {
    /// How many fronts are running, which is what `limits.callers` bounds.
    pub callers: u64,
    /// The memory that all sealed copies take together.
    pub copy_bytes: u64,
    /// How many connections and requests have been refused since the service started.
    pub refusals: u64,
    /// Whether the last reload, if there was one, took effect without a mistake.
    pub reload_ok: bool,
    /// The name of each role, and whether the role can serve its callers.
    pub roles_up: Vec<(String, bool)>,
}
