//! The team file's `[oauth]` section, loaded: the issuer, and which of its keys are trusted.
//!
//! The monitor never parses a key. A confined token checker does, and reports each key's
//! fingerprint. A signed token is served only while its key's fingerprint is in `trusted_keys`.

use std::{fs, path::Path};

use nix::poll::{PollFd, PollFlags, poll};
use shop_sql_console::diagnostics::print_message_without_blocking;
use shop_sql_ipc::team::{
    HttpEndpoint, KeyFingerprint, KeySetReport, MonitorToChecker, OAuthIssuer,
};
use shop_sql_supervisor::absolute_path;

use crate::{
    child::MonitorChild,
    child_init::{ChildKind, LandlockRequirement},
    team_file::{OAuthSection, read_config_file},
};

/// How many milliseconds a token checker may take to report on a set of keys.
const KEY_REPORT_TIMEOUT_MS: u16 = 10_000;

/// Whose signed tokens the service accepts, and what it logs of them.
#[derive(Clone, PartialEq)]
pub struct OAuthConfig {
    /// The issuer, with the last text of its keys that could be used.
    pub(crate) issuer: OAuthIssuer,
    /// The keys whose tokens are served. There are none while a caller could write their file.
    pub(crate) trusted_keys: Vec<KeyFingerprint>,
    /// A sentence for each key of the issuer that cannot be used, with the reason.
    pub unusable_keys: Vec<String>,
    /// The names of the claims that are copied into each record of a call.
    pub(crate) log_claims: Vec<String>,
}

impl OAuthConfig {
    /// Loads the `[oauth]` section of the team file in `folder`, with the issuer's keys.
    pub(crate) fn load(
        section: OAuthSection,
        endpoint: &HttpEndpoint,
        folder: Option<&Path>,
        occasion: LoadOccasion,
    ) -> Result<Self, String> {
        if !section.scopes.iter().all(|scope| is_valid_scope(scope)) {
            return Err("oauth.scopes: write each scope by itself, in ASCII, with no space, \
                 quote or backslash."
                .into());
        }
        let mut config = Self {
            issuer: OAuthIssuer {
                name: section.issuer,
                audience: section.audience.unwrap_or(endpoint.url.clone()),
                jwks_file: absolute_path(&section.jwks_file, folder)?,
                jwks_text: String::new(),
            },
            trusted_keys: Vec::new(),
            unusable_keys: Vec::new(),
            log_claims: section.log_claims,
        };
        let loaded = config.read_key_file().and_then(|text| config.with_keys(text));
        let is_start = matches!(occasion, LoadOccasion::Start);
        let cause = match loaded {
            Ok(with_keys) if with_keys.trusted_keys.is_empty() && is_start => {
                let summary = "oauth.jwks_file: it has 0 signing keys, and must have at least 1.";
                return Err([vec![summary.into()], with_keys.unusable_keys].concat().join(" "));
            }
            Ok(with_keys) => return Ok(with_keys),
            Err(cause) => format!("oauth.jwks_file: {cause}"),
        };
        // Broken keys do not fail a reload, which may be meant to revoke a caller.
        let LoadOccasion::Reload(earlier) = occasion else { return Err(cause) };
        match earlier {
            Some(earlier) if earlier.issuer.name == config.issuer.name => {
                print_message_without_blocking(&format!("{cause} The old keys stay in use."));
                config.issuer.jwks_text = earlier.issuer.jwks_text.clone();
                config.trusted_keys = earlier.trusted_keys.clone();
            }
            _ => print_message_without_blocking(&format!("{cause} No signed token is served.")),
        }
        Ok(config)
    }

    /// Reads the file of the issuer's keys. Only a regular file is opened, since a pipe would block.
    pub(crate) fn read_key_file(&self) -> Result<String, String> {
        let path = &self.issuer.jwks_file;
        if fs::metadata(path).is_ok_and(|file| !file.is_file()) {
            return Err(format!("{} is not a regular file.", path.display()));
        }
        read_config_file(path)
    }

    /// Returns this configuration with the keys in `jwks_text`, or says why they cannot be used.
    /// Waits for a token checker to read them.
    pub(crate) fn with_keys(&self, jwks_text: String) -> Result<Self, String> {
        let issuer = OAuthIssuer { jwks_text, ..self.issuer.clone() };
        let report = ask_checker_about_keys(&issuer)
            .unwrap_or_else(|cause| Err(format!("no token checker could read it: {cause}.")))
            .map_err(|cause| format!("{}: {cause}", issuer.jwks_file.display()))?;
        Ok(Self {
            issuer,
            trusted_keys: report.usable,
            unusable_keys: report.unusable,
            log_claims: self.log_claims.clone(),
        })
    }

    /// Returns whether a token that was accepted under `earlier`, and signed with `key`, is accepted
    /// and logged alike under this configuration.
    pub(crate) fn upholds_token(&self, earlier: &Self, key: &KeyFingerprint) -> bool {
        self.issuer.name == earlier.issuer.name
            && self.issuer.audience == earlier.issuer.audience
            && self.log_claims == earlier.log_claims
            && self.trusted_keys.contains(key)
    }
}

/// Why the `[oauth]` section is being loaded.
pub enum LoadOccasion<'a> {
    /// The service starts, or `team check` runs.
    Start,
    /// The service reloads, and has had this configuration until now.
    Reload(Option<&'a OAuthConfig>),
}

/// Returns whether RFC 6749, section 3.3, allows this scope. Such a scope is safe in a header.
fn is_valid_scope(scope: &str) -> bool {
    !scope.is_empty()
        && scope.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'"' && byte != b'\\')
}

/// Starts a token checker only to have its report on the issuer's keys.
fn ask_checker_about_keys(issuer: &OAuthIssuer) -> std::io::Result<Result<KeySetReport, String>> {
    let kind = ChildKind::Checker(issuer.clone());
    let checker = MonitorChild::start(&kind, LandlockRequirement::Optional, &[])?;
    checker.try_send(&MonitorToChecker::ReportOnKeys, &[])?;
    let channel = checker.channel().ok_or(std::io::ErrorKind::BrokenPipe)?;
    let ready = poll(&mut [PollFd::new(channel, PollFlags::POLLIN)], KEY_REPORT_TIMEOUT_MS)?;
    if ready == 0 {
        return Err(std::io::ErrorKind::TimedOut.into());
    }
    checker.receive()
}
