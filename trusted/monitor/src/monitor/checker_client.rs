//! The monitor's side of the token checker, the confined process that checks OAuth tokens'
//! signatures.
//!
//! Tokens wait in a queue, and the checker is given one at a time: always the first, which stays in
//! the queue until its check is finished. A reply can therefore only be about that token. A valid
//! token's claims are cached until the token expires.

use std::{
    collections::{HashMap, VecDeque},
    os::fd::BorrowedFd,
    rc::Rc,
    time::{Duration, Instant},
};

use serde_json::Value;
use shop_sql_ipc::team::{CallerRefusal, MonitorToChecker, TokenCheckResult, VerifiedToken};

use crate::{
    callers::{Credential, TokenHash, hash_token},
    child::MonitorChild,
    child_init::ChildKind,
    claims::{SignedToken, TokenClaims, TokenLabel, select_claims},
    oauth::OAuthConfig,
    team_config::TeamConfig,
};

/// The most valid signed tokens that the monitor caches. The cache is emptied when it is full.
const MAX_CACHED_TOKENS: usize = 4096;
/// The most signed bearer tokens that may queue for the process that verifies their signatures. It
/// is above the HTTP process's limit on connections, so each connection can have a token waiting.
const MAX_QUEUED_TOKENS: usize = 2048;
/// How long the checker may take over one token, before the monitor kills it.
const TOKEN_CHECK_TIMEOUT: Duration = Duration::from_secs(5);
/// The longest `sub` claim, which names the caller, that a signed token may have.
const MAX_SUBJECT_BYTES: usize = 255;
/// The most bytes that a token's logged claims may take, so that they fit in a message to the clerk.
const MAX_LOGGED_CLAIMS_BYTES: usize = 32 << 10;

/// The monitor's handle on the token checker process, with the queue of tokens to check and the
/// cache of valid ones.
#[derive(Default)]
pub struct CheckerClient {
    /// The checker process, or `None` while the monitor has none.
    process: Option<MonitorChild>,
    /// The tokens that have no verdict yet, oldest first.
    queue: VecDeque<QueuedToken>,
    /// When the checker was given the first token of the queue, or `None` if no check is under way.
    check_started_at: Option<Instant>,
    /// The credentials of the signed tokens that were found valid, by the token's hash.
    valid_tokens: HashMap<TokenHash, Credential>,
}

/// A bearer token that waits for its signature to be checked.
struct QueuedToken {
    /// The id of the HTTP process's request that asked about the token.
    request_id: u64,
    /// The bearer token, as the client sent it.
    token: String,
}

/// The outcome of checking one signed token.
pub struct FinishedTokenCheck {
    /// The id of the HTTP process's request that asked about the token.
    pub request_id: u64,
    /// The credential that the token proves, or why the token is refused.
    pub credential: Result<Credential, CallerRefusal>,
}

impl CheckerClient {
    /// Returns the credential of the token with this hash, if the checker has found that token
    /// valid and the token has not expired since.
    pub fn cached_credential(&self, hash: &TokenHash) -> Option<Credential> {
        let credential = self.valid_tokens.get(hash)?;
        if !credential.stays_valid_for(Duration::ZERO) {
            return None;
        }
        Some(credential.clone())
    }

    /// Adds a token to the end of the checker's queue, or refuses it if the queue is full.
    pub fn enqueue_token(&mut self, request_id: u64, token: String) -> Result<(), CallerRefusal> {
        if self.queue.len() == MAX_QUEUED_TOKENS {
            return Err(CallerRefusal::unavailable(
                "Too many new tokens are waiting to be checked.",
            ));
        }
        self.queue.push_back(QueuedToken { request_id, token });
        Ok(())
    }

    /// Takes a request's token out of the queue, unless the checker is working on that token
    /// already.
    pub fn cancel_check(&mut self, request_id: u64) {
        let Some(position) = self.queue.iter().position(|queued| queued.request_id == request_id)
        else {
            return;
        };
        let is_being_checked = position == 0 && self.check_started_at.is_some();
        if !is_being_checked {
            self.queue.remove(position);
        }
    }

    /// Gives the checker the first token of the queue, unless a check is under way. A checker
    /// process is started if none is running.
    pub fn start_next_check(&mut self, team: &TeamConfig) {
        if self.check_started_at.is_some() {
            return;
        }
        let Some(first) = self.queue.front() else { return };
        if self.process.as_mut().is_some_and(MonitorChild::has_exited) {
            self.process = None;
        }
        if self.process.is_none()
            && let Some(oauth) = &team.oauth
        {
            let kind = ChildKind::Checker(oauth.issuer.clone());
            self.process =
                MonitorChild::start(&kind, team.strictest_landlock_requirement(), &[]).ok();
        }
        if let Some(checker) = &self.process {
            let sent = checker.try_send(&MonitorToChecker::CheckToken(first.token.clone()), &[]);
            if sent.is_err() {
                self.process = None;
            }
        }
        // The check counts as started even without a checker. `has_lost_check` then reports it, and
        // the token is refused.
        self.check_started_at = Some(Instant::now());
    }

    /// Returns the checker's channel while a check is under way. At other times the monitor reads
    /// nothing from the checker.
    pub fn channel_if_reply_is_due(&self) -> Option<BorrowedFd<'_>> {
        match (&self.process, self.check_started_at) {
            (Some(checker), Some(_)) => checker.channel(),
            _ => None,
        }
    }

    /// Kills the checker process if it has spent longer than `TOKEN_CHECK_TIMEOUT` on one token.
    pub fn kill_checker_if_overdue(&mut self) {
        if self.check_started_at.is_some_and(|start| start.elapsed() > TOKEN_CHECK_TIMEOUT) {
            self.process = None;
        }
    }

    /// Returns whether a token's check is under way and no checker process is left to answer it.
    pub fn has_lost_check(&self) -> bool {
        self.check_started_at.is_some() && self.process.is_none()
    }

    /// Reads the checker's reply about the first token of the queue, and takes that token out of
    /// the queue. Returns `None` if the queue is empty.
    pub fn finish_check(&mut self, team: &TeamConfig) -> Option<FinishedTokenCheck> {
        self.check_started_at = None;
        let QueuedToken { request_id, token } = self.queue.pop_front()?;
        let reply = self.process.as_ref().map(MonitorChild::receive::<TokenCheckResult>);
        let credential = match (reply, &team.oauth) {
            (Some(Ok(_)), Some(oauth)) if oauth.trusted_keys.is_empty() => {
                Err(CallerRefusal::unavailable(
                    "The service has no key of the issuer that it can trust.",
                ))
            }
            (Some(Ok(Ok(verified))), Some(oauth)) => credential_from_token(&verified, oauth),
            (Some(Ok(Err(reason))), _) => Err(CallerRefusal::unauthenticated(reason)),
            _ => {
                self.process = None;
                Err(CallerRefusal::unavailable("The token could not be checked."))
            }
        };
        if let Ok(credential) = &credential {
            if self.valid_tokens.len() == MAX_CACHED_TOKENS {
                self.valid_tokens.clear();
            }
            self.valid_tokens.insert(hash_token(&token), credential.clone());
        }
        Some(FinishedTokenCheck { request_id, credential })
    }

    /// Kills the checker and empties the cache, for when the issuer or its keys have changed.
    /// The queued tokens stay, and are checked under the new keys.
    pub fn forget_issuer(&mut self) {
        self.process = None;
        self.check_started_at = None;
        self.valid_tokens.clear();
    }
}

/// Makes a credential from a token that the checker has vouched for. Refuses a token whose key is not
/// trusted, that has no usable `sub`, or whose `exp` has passed.
fn credential_from_token(
    verified: &VerifiedToken,
    oauth: &OAuthConfig,
) -> Result<Credential, CallerRefusal> {
    if !oauth.trusted_keys.contains(&verified.signing_key) {
        return Err(CallerRefusal::unauthenticated("No key of the issuer has signed the token."));
    }
    let claims: TokenClaims = serde_json::from_str(&verified.claims_json).unwrap_or_default();
    let subject = claims.get("sub").and_then(Value::as_str).unwrap_or_default();
    if subject.is_empty() || subject.len() > MAX_SUBJECT_BYTES {
        return Err(CallerRefusal::unauthenticated("The token needs a sub of 1 to 255 bytes."));
    }
    let logged_claims = select_claims(&claims, &oauth.log_claims);
    if logged_claims.as_ref().is_some_and(|json| json.len() > MAX_LOGGED_CLAIMS_BYTES) {
        return Err(CallerRefusal::forbidden("The token's claims are too long for the audit log."));
    }
    let label = TokenLabel { signing_key: verified.signing_key, logged_claims };
    let credential = Credential::SignedToken(Rc::new(SignedToken { claims, label }));
    if !credential.stays_valid_for(Duration::ZERO) {
        return Err(CallerRefusal::unauthenticated("The token has expired."));
    }
    Ok(credential)
}
