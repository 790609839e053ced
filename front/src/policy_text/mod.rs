//! Words the policy file for its author: the file's name, its hash, and its mistakes with their
//! line numbers.
//!
//! The supervisor is not confined, so it only parses the policy and checks its structure. The
//! checks that read the policy's SQL (`checks.rs`), and the wording of every mistake, run here in a
//! confined process.

mod checks;

use sha2::{Digest, Sha256};
use shop_sql_config::{PolicyError, PolicyFile, PolicyProblem, ServerConfig};
use shop_sql_console::text::to_hex;
use shop_sql_syntax::names::did_you_mean;

use self::checks::find_policy_problems;

/// Phrases in serde's error messages, each with the plainer words that replace it for a policy's
/// author.
const SERDE_PHRASE_REPLACEMENTS: [(&str, &str); 5] = [
    (" field `", " key `"),
    (" variant `", " value `"),
    ("expected usize", "expected a whole number"),
    ("expected u64", "expected a whole number"),
    ("expected a sequence", "expected a list in [brackets]"),
];
/// The most characters of a policy file's line that the message about a TOML syntax error repeats.
const MAX_QUOTED_LINE_CHARS: usize = 200;

/// Returns what messages call a policy file: its path, or "the built-in policy".
pub fn policy_display_name(file: &PolicyFile) -> String {
    match &file.path {
        Some(path) => path.display().to_string(),
        None => "the built-in policy".into(),
    }
}

/// Returns the SHA-256 hash of a policy file, in hex. The bytes are hashed as they are saved, so
/// that `sha256sum` gives the same hash.
pub fn policy_file_sha256(file: &PolicyFile) -> String {
    to_hex(&Sha256::digest(&file.text))
}

/// Checks the policy for the mistakes that show without the database, including those in its SQL,
/// which the supervisor does not look for. Nothing may be served or printed until this check has
/// passed. The error has a line for each mistake.
pub fn check_policy_without_database(config: &ServerConfig) -> Result<(), String> {
    let problems = find_policy_problems(&config.policy);
    if problems.is_empty() {
        Ok(())
    } else {
        Err(describe_policy_problems(&config.policy_file, &problems))
    }
}

/// Returns the message that tells a policy's author why the file could not be loaded, and on which
/// line.
pub fn describe_policy_error(file: &PolicyFile, error: &PolicyError) -> String {
    match error {
        PolicyError::NotToml { line, message } => {
            let content = file.text.lines().nth(line - 1).unwrap_or_default().trim();
            format!(
                "{}:{line}: {message}, in: {content:.MAX_QUOTED_LINE_CHARS$}",
                policy_display_name(file)
            )
        }
        PolicyError::WrongShape(PolicyProblem { key, message }) => describe_policy_problems(
            file,
            &[PolicyProblem { key: key.clone(), message: reword_serde_error(message) }],
        ),
        PolicyError::AtKey(problem) => {
            describe_policy_problems(file, std::slice::from_ref(problem))
        }
        PolicyError::Invalid(policy) => {
            describe_policy_problems(file, &find_policy_problems(policy))
        }
    }
}

/// Returns the notice that `count` tables are hidden only because the policy does not name them, or
/// `None` if `count` is 0. `database` is the name of the attached database that holds them.
pub fn unnamed_tables_notice(count: usize, database: Option<&str>) -> Option<String> {
    let of_database = match database {
        Some(name) => format!(" of {name}"),
        None => String::new(),
    };
    let tables_are = match count {
        0 => return None,
        1 => format!("1 table{of_database} is"),
        _ => format!("{count} tables{of_database} are"),
    };
    Some(format!(
        "{tables_are} left out, because a policy that withholds anything shows only the tables \
         that it names. `policy explain` lists them. To show one, add [tables.NAME]; to show all, \
         set access.tables = \"all\"."
    ))
}

/// Returns one line of text for each problem in a policy file, in the form `file:line: key:
/// message`.
pub fn describe_policy_problems(file: &PolicyFile, problems: &[PolicyProblem]) -> String {
    let file_name = policy_display_name(file);
    let mut lines = Vec::new();
    for (problem, line_number) in problems.iter().zip(file.line_numbers_of(problems)) {
        let key = dotted_toml_key(&problem.key);
        lines.push(format!("{file_name}:{line_number}: {key}: {}", problem.message));
    }
    lines.join("\n")
}

/// Joins the parts of a key's path with dots, and quotes each part that TOML would not take bare:
/// `tables."my table".rows`.
fn dotted_toml_key(key_path: &[String]) -> String {
    let mut parts = Vec::new();
    for part in key_path {
        let can_be_bare = part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        parts.push(if can_be_bare { part.clone() } else { format!("{part:?}") });
    }
    parts.join(".")
}

/// Rewords an error message from serde for a policy's author, and suggests the key that a misspelt
/// one was meant to be.
///
/// Serde gives only text, such as "unknown field `max_row`, expected one of `default_rows`,
/// `max_rows`". So the names are taken from between the backticks.
fn reword_serde_error(message: &str) -> String {
    let quoted_names: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    let mut suggestion = String::new();
    if message.starts_with("unknown")
        && let [unknown_name, expected_names @ ..] = &quoted_names[..]
    {
        suggestion = did_you_mean(unknown_name, expected_names.iter().copied());
    }
    let mut message = message.to_owned();
    for (serde_phrase, plain_phrase) in SERDE_PHRASE_REPLACEMENTS {
        message = message.replacen(serde_phrase, plain_phrase, 1);
    }
    format!("{message}.{suggestion}")
}

#[cfg(test)]
mod tests;
