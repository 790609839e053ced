//! `team serve`, `team check` and `team token`.

use std::{io, path::Path};

use serde_json::Value;
use sha2::{Digest, Sha256};
use shop_sql_flags::TeamCommand;
use shop_sql_front::{
    audit::hex,
    output,
    output::{FAILURE, SUCCESS, diagnostics, inert::inert, table::Table},
};
use shop_sql_monitor::{Entry, Matcher, Source, Team};
use shop_sql_sandbox::c_library::random_bytes;

pub fn run(command: &TeamCommand) -> Result<i32, String> {
    match command {
        TeamCommand::Serve { file } => {
            shop_sql_monitor::serve(file, diagnostics::note).map(|()| SUCCESS)
        }
        TeamCommand::Check { file } => check(file),
        TeamCommand::Token => {
            let token =
                hex(&random_bytes::<32>().map_err(|cause| format!("no random bytes: {cause}"))?);
            output::say(
                "give the first line to the caller, and put the second into the team file. The token is not stored.",
            );
            let text = format!("{token}\ntoken_sha256 = \"{}\"\n", hex(&Sha256::digest(&token)));
            Ok(output::print(io::stdout(), &text, SUCCESS))
        }
    }
}

fn check(file: &Path) -> Result<i32, String> {
    let team = Team::load(file, None)?;
    let mut roles = Table::new(["role", "policy", "database"]);
    for role in team.roles.values() {
        roles.row(
            [&role.name, &shop_sql_front::policy_text::name(&role.policy), &role.database]
                .map(String::as_str),
        );
    }
    let mut callers = Table::new(["caller", "role", "variables"]);
    for entry in &team.callers {
        callers.row([who(&entry.matcher), entry.role.name.clone(), variables(entry)]);
    }
    let exposures = team.exposures()?;
    let failures: String =
        exposures.iter().map(|exposure| format!("FAILED: {}\n", inert(exposure))).collect();
    let (verdict, status) = match exposures.is_empty() {
        true => (
            "OK: no Unix caller can read a database or a key, or change a rule or the log.",
            SUCCESS,
        ),
        false => {
            ("Change these files' owners or modes. `team serve` refuses them as they are.", FAILURE)
        }
    };
    let log = team.audit.path.map_or("none".into(), |path| inert(&path.to_string_lossy()));
    Ok(output::print(
        io::stdout(),
        &format!("{roles}\n{callers}\nAudit log: {log}\n{failures}{verdict}\n"),
        status,
    ))
}

fn who(matcher: &Matcher) -> String {
    match matcher {
        Matcher::User(account) => format!("user:{}", account.name),
        Matcher::Group(group) => format!("each member of {}", group.name),
        Matcher::Token { name, .. } => format!("token:{name}"),
        Matcher::Claims(claims) => {
            format!("each signed token with {}", Value::from(claims.clone()))
        }
    }
}

fn variables(entry: &Entry) -> String {
    let each = entry.sources.iter().map(|(name, source)| match source {
        Source::Fixed(value) => format!("{name} = {}", value.to_json()),
        Source::Claim(claim) => format!("{name} from the claim {claim}"),
    });
    each.collect::<Vec<_>>().join(", ")
}
