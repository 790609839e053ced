//! The operator's commands `team serve`, `team check`, `team reload` and `team token`. All run
//! unconfined.

use std::{io, path::Path};

use serde_json::Value;
use shop_sql_console::{
    inert::{escape_for_terminal, escape_lines_for_terminal},
    printing::{EXIT_FAILURE, EXIT_SUCCESS, print_message, print_result},
    table::TextTable,
    text::to_hex,
};
use shop_sql_flags::TeamCommand;
use shop_sql_monitor::{CallerEntry, CredentialMatcher, TeamConfig, VariableSource, hash_token};
use shop_sql_sandbox::c_library::random_bytes;

/// How many random bytes a new bearer token is made of.
const TOKEN_RANDOM_BYTES: usize = 32;

/// Runs a subcommand of `team`. Returns the exit status, or why the command cannot start.
pub fn run_team_command(command: &TeamCommand) -> Result<i32, String> {
    match command {
        TeamCommand::Serve { file } => {
            shop_sql_monitor::run_monitor(file)?;
            Ok(EXIT_SUCCESS)
        }
        TeamCommand::Check { file } => check_team_file(file),
        TeamCommand::Reload { pid } => reload_service(*pid),
        TeamCommand::Token => print_new_token(),
    }
}

/// Has the service with this process id reload its files, and prints how that went. Returns the
/// status of failure unless all the files took effect.
fn reload_service(pid: i32) -> Result<i32, String> {
    let outcome = shop_sql_monitor::request_reload(pid)
        .map_err(|cause| format!("cannot reload process {pid}: {cause}"))?;
    let status = if outcome.took_full_effect { EXIT_SUCCESS } else { EXIT_FAILURE };
    Ok(print_result(io::stdout(), &(escape_lines_for_terminal(&outcome.message) + "\n"), status))
}

/// Prints a new random bearer token, and the line with its hash for the team file.
fn print_new_token() -> Result<i32, String> {
    let bytes = random_bytes::<TOKEN_RANDOM_BYTES>()
        .map_err(|cause| format!("no random bytes: {cause}"))?;
    let token = to_hex(&bytes);
    print_message(
        "give the first line to the caller, and put the second into the team file. The token is not stored.",
    );
    let text = format!("{token}\ntoken_sha256 = \"{}\"\n", to_hex(&hash_token(&token)));
    Ok(print_result(io::stdout(), &text, EXIT_SUCCESS))
}

/// Prints a team file's roles and callers, and each way in which a Unix caller could bypass their
/// role through a file's permissions. Returns the status of failure if there is such a way.
fn check_team_file(path: &Path) -> Result<i32, String> {
    let team = TeamConfig::load(path, None)?;
    let bypasses = team.find_role_bypasses()?;
    let audit_log = match &team.audit.path {
        Some(path) => escape_for_terminal(&path.to_string_lossy()),
        None => "none".to_owned(),
    };
    let mut text =
        format!("{}\n{}\nAudit log: {audit_log}\n", roles_table(&team), callers_table(&team));
    for bypass in &bypasses {
        text += &format!("FAILED: {}\n", escape_for_terminal(bypass));
    }
    if bypasses.is_empty() {
        text += "OK: no Unix caller can read a database or a key, or change a rule or the log.\n";
        Ok(print_result(io::stdout(), &text, EXIT_SUCCESS))
    } else {
        text += "Change these files' owners or modes. `team serve` refuses them as they are.\n";
        Ok(print_result(io::stdout(), &text, EXIT_FAILURE))
    }
}

/// Lists each of the team's roles with its policy file and its database.
fn roles_table(team: &TeamConfig) -> TextTable {
    let mut table = TextTable::new(["role", "policy", "database"]);
    for role in team.roles.values() {
        table.add_row([&role.name, &role.policy_path.display().to_string(), &role.database_name]);
    }
    table
}

/// Lists each `[[callers]]` entry of the team file with its role and its variables.
fn callers_table(team: &TeamConfig) -> TextTable {
    let mut table = TextTable::new(["caller", "role", "variables"]);
    for entry in &team.callers {
        table.add_row([
            describe_matcher(&entry.matcher),
            entry.role.name.clone(),
            describe_variables(entry),
        ]);
    }
    table
}

/// Says in words which callers a `[[callers]]` entry matches.
fn describe_matcher(matcher: &CredentialMatcher) -> String {
    match matcher {
        CredentialMatcher::User(account) => format!("user:{}", account.name),
        CredentialMatcher::Group(group) => format!("each member of {}", group.name),
        CredentialMatcher::Token { name, .. } => format!("token:{name}"),
        CredentialMatcher::Claims(claims) => {
            format!("each signed token with {}", Value::from(claims.clone()))
        }
    }
}

/// Says in words where a `[[callers]]` entry gets the value of each of its policy's variables.
fn describe_variables(entry: &CallerEntry) -> String {
    let mut descriptions = Vec::new();
    for (name, source) in &entry.variable_sources {
        descriptions.push(match source {
            VariableSource::Fixed(value) => format!("{name} = {}", value.to_json()),
            VariableSource::Claim(claim) => format!("{name} from the claim {claim}"),
        });
    }
    descriptions.join(", ")
}
