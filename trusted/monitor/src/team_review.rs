//! The findings that only `team check` reports. None of them changes what the monitor does.

use std::path::Path;

use http::Uri;

use crate::{
    callers::{Credential, CredentialMatcher},
    claims::{Judgement, judge_claims},
    file_access::user_can_read,
    team_config::TeamConfig,
};

/// Returns a sentence for each entry that can never match, an issuer that no token can have, each
/// caller who could read the audit log, and each folder that is missing.
pub fn review_team(team: &TeamConfig) -> Vec<String> {
    let mut findings = Vec::new();
    for (index, entry) in team.callers.iter().enumerate() {
        let shadowing = team.callers[..index]
            .iter()
            .position(|earlier| shadows(team, &earlier.matcher, &entry.matcher));
        if let Some(earlier_index) = shadowing {
            findings.push(format!(
                "caller {}: it never matches, since caller {} matches first.",
                index + 1,
                earlier_index + 1
            ));
        }
    }
    if let Some(oauth) = &team.oauth
        && !can_be_issuer(&oauth.issuer.name)
    {
        findings.push(
            "oauth.issuer: no token has it. Give the URL that is in a token's claim iss.".into(),
        );
    }
    if let Some(log) = team.audit_log_file() {
        for user in team.unix_callers() {
            if user_can_read(user, log) {
                findings.push(format!("{} could read the log {}.", user.name, log.display()));
            }
        }
    }
    for folder in needed_folders(team) {
        if folder.try_exists().is_ok_and(|exists| !exists) {
            findings.push(format!("the folder {} is missing.", folder.display()));
        }
    }
    findings
}

/// Returns whether `earlier` matches every credential that `later` matches.
fn shadows(team: &TeamConfig, earlier: &CredentialMatcher, later: &CredentialMatcher) -> bool {
    use CredentialMatcher::{Claims, Group, Token, User};
    let accounts = &team.accounts;
    match (earlier, later) {
        (User(_) | Group(_), User(name)) => accounts.found_user(name).is_some_and(|account| {
            earlier.judge(&Credential::User(account.clone()), accounts) == Judgement::Matches
        }),
        (Group(earlier), Group(later)) => {
            let gid_of = |name| accounts.found_group(name).map(|group| group.gid);
            gid_of(earlier).is_some() && gid_of(earlier) == gid_of(later)
        }
        (Token { hash: earlier, .. }, Token { hash: later, .. }) => earlier == later,
        // The later entry's claims are the least that a token must have to match that entry.
        (Claims(earlier), Claims(later)) => judge_claims(later, earlier) == Judgement::Matches,
        _ => false,
    }
}

/// Returns whether a token's `iss` can be this text. RFC 8414 makes it a URL with no query or
/// fragment. The address of the issuer's metadata is none, nor is a URL with a placeholder, nor one
/// of Entra's addresses for all tenants.
fn can_be_issuer(text: &str) -> bool {
    let Ok(url) = text.parse::<Uri>() else { return false };
    let first_segment = url.path().split('/').nth(1);
    let is_for_all_tenants = url.host() == Some("login.microsoftonline.com")
        && matches!(first_segment, Some("common" | "organizations" | "consumers"));
    matches!(url.scheme_str(), Some("https" | "http"))
        && !text.contains(['?', '#', '{', '<'])
        && !text.contains("/.well-known/")
        && !is_for_all_tenants
}

/// Lists the folders of the socket, the log and the databases, each once.
fn needed_folders(team: &TeamConfig) -> Vec<&Path> {
    let mut files: Vec<&Path> = team.socket_path.as_deref().into_iter().collect();
    files.extend(team.audit_log_file());
    let mut folders = Vec::new();
    for role in team.roles.values() {
        if role.path_templates.is_empty() {
            files.extend(role.secret_files.iter().map(|path| path.as_path()));
        }
        folders.extend(role.path_templates.iter().map(|template| template.fixed_folder.as_path()));
    }
    folders.extend(files.into_iter().filter_map(Path::parent));
    folders.sort();
    folders.dedup();
    folders
}
