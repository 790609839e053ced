//! What the monitor and its children tell each other.

use std::{ffi::CStr, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use shop_sql_config::{PolicyFile, variables::Variables};

/// Longer than any message on a channel. The longest hold a token, which the limit on headers bounds.
pub const MAX_MESSAGE_BYTES: usize = 64 << 10;

/// For this long after a verdict, its socket may be used for more requests with the same token.
pub const LEASE: Duration = Duration::from_secs(1);

/// What a new child is to be. It comes with the descriptors that are named here.
#[derive(Serialize, Deserialize)]
pub enum Orders {
    /// It exits with 0 if the policy can be served, and otherwise says why not.
    Trial(Assignment),
    Supervisor(Assignment),
    /// With a channel to its supervisor, a socket to the clerk, and the caller's connection unless it serves HTTP.
    Front(Assignment),
    /// With the listening socket.
    Http(Door),
    Checker(Issuer),
    /// With the ledger, and any key.
    Clerk,
}

impl Orders {
    pub fn process_name(&self) -> &'static CStr {
        match self {
            Self::Trial(_) => c"shop-sql-trial",
            Self::Supervisor(_) => c"shop-sql-super",
            Self::Front(_) => c"shop-sql-front",
            Self::Http(_) => c"shop-sql-http",
            Self::Checker(_) => c"shop-sql-token",
            Self::Clerk => c"shop-sql-clerk",
        }
    }
}

/// The policy is the text that the monitor read, so an edit has no effect before a reload.
#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub policy: PolicyFile,
    pub variables: Variables,
    pub audit_log: Option<PathBuf>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Door {
    pub url: String,
    /// The values of `Host` and of `Origin` that are accepted.
    pub hosts: Vec<String>,
    pub origins: Vec<String>,
    pub issuer: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Issuer {
    pub name: String,
    pub audience: String,
    pub jwks_file: PathBuf,
    pub jwks: String,
}

#[derive(Serialize, Deserialize)]
pub enum FromHttp {
    /// The reply is a `Verdict` with the same number.
    Token { number: u64, token: String },
    /// The sender of that token has left.
    Gone { number: u64 },
    /// For the log. There is no reply.
    TurnedAway(Fault),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Fault {
    NoToken,
    ForeignHost,
    ForeignOrigin,
    PastALimit,
}

impl Fault {
    pub fn refusal(self) -> Refusal {
        match self {
            Self::NoToken => Refusal::new(
                Grounds::Unknown,
                "The request has no header Authorization: Bearer TOKEN.",
            ),
            Self::PastALimit => Refusal::new(
                Grounds::Forbidden,
                "The request is too large, too slow, malformed or one too many.",
            ),
            Self::ForeignHost => {
                Refusal::new(Grounds::Forbidden, "The request's Host is not that of listen.url.")
            }
            Self::ForeignOrigin => {
                Refusal::new(Grounds::Forbidden, "The request's Origin is not in listen.origins.")
            }
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum ToHttp {
    Verdict(Verdict),
    /// A reload begins, so each token must be shown again.
    EndLeases,
}

#[derive(Serialize, Deserialize)]
pub struct Verdict {
    pub number: u64,
    /// A number for the caller. It comes with a socket to their front.
    pub caller: Result<u32, Refusal>,
    /// The token is good for the whole of a `LEASE`.
    pub is_leased: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub grounds: Grounds,
    pub reason: String,
    /// Set if the credential was good.
    pub caller: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Grounds {
    Unknown,
    Forbidden,
    Unavailable,
}

impl Refusal {
    pub fn new(grounds: Grounds, reason: impl Into<String>) -> Self {
        Self { grounds, reason: reason.into(), caller: None }
    }

    pub fn of(self, caller: &str) -> Self {
        Self { caller: Some(caller.into()), ..self }
    }
}

/// The checker's reply to a token: its claims as JSON, or why it is not good.
pub type Checked = Result<String, String>;

#[derive(Serialize, Deserialize)]
pub enum ToClerk {
    /// Comes with the log for appending, and then for reading if it can be read.
    Log { bytes_per_caller: u64 },
    /// Comes with a socket. Whatever arrives on that is this caller's.
    Front { caller: String, role: String, ledger_line: u32 },
    /// A record of the service's own. The details are a JSON object.
    Note { event: String, caller: Option<String>, details: String },
}
