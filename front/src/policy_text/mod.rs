//! The policy file as its author knows it: its name, its hash, and its mistakes in plain words.

mod checks;

use sha2::{Digest, Sha256};
use shop_sql_config::{Config, PolicyError, PolicyFile, Problem};
use shop_sql_syntax::names::suggestion;

/// Serde's terms, and what the author of a policy would call them.
const PLAIN_WORDS: [(&str, &str); 5] = [
    (" field `", " key `"),
    (" variant `", " value `"),
    ("expected usize", "expected a whole number"),
    ("expected u64", "expected a whole number"),
    ("expected a sequence", "expected a list in [brackets]"),
];

pub fn name(file: &PolicyFile) -> String {
    file.path.as_ref().map_or("the built-in policy".into(), |path| path.display().to_string())
}

/// It hashes the bytes as they are saved, so that `sha256sum` agrees.
pub fn sha256(file: &PolicyFile) -> String {
    Sha256::digest(&file.text).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Makes the checks that the supervisor left out. Nothing may be served or printed before it passes.
pub fn check(config: &Config) -> Result<(), String> {
    let problems = checks::problems(&config.policy);
    if problems.is_empty() { Ok(()) } else { Err(describe(&config.policy_file, &problems)) }
}

pub fn explain(file: &PolicyFile, error: &PolicyError) -> String {
    match error {
        PolicyError::NotToml { line, message } => {
            let content = file.text.lines().nth(line - 1).unwrap_or_default().trim();
            format!("{}:{line}: {message}, in: {content:.200}", name(file))
        }
        PolicyError::WrongShape(Problem { key, message }) => {
            describe(file, &[Problem { key: key.clone(), message: in_plain_words(message) }])
        }
        PolicyError::At(problem) => describe(file, std::slice::from_ref(problem)),
        PolicyError::Invalid(policy) => describe(file, &checks::problems(policy)),
    }
}

/// None if the policy leaves no table out by not naming it.
pub fn on_unnamed_tables(count: usize, database: Option<&str>) -> Option<String> {
    let of = database.map(|name| format!(" of {name}")).unwrap_or_default();
    let tables =
        if count == 1 { format!("1 table{of} is") } else { format!("{count} tables{of} are") };
    (count > 0).then(|| format!(
        "{tables} left out, because a policy that withholds anything shows only the tables that it names. \
         `policy explain` lists them. To show one, add [tables.NAME]; to show all, set access.tables = \"all\"."
    ))
}

/// A line for each problem: `file:line: key: message`.
pub fn describe(file: &PolicyFile, problems: &[Problem]) -> String {
    let located = problems.iter().zip(file.lines_of(problems));
    let lines = located.map(|(Problem { key, message }, line)| {
        format!("{}:{line}: {}: {message}", name(file), dotted(key))
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn dotted(key: &[String]) -> String {
    let is_bare = |part: &str| part.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    let parts =
        key.iter().map(|part| if is_bare(part) { part.clone() } else { format!("{part:?}") });
    parts.collect::<Vec<_>>().join(".")
}

/// Serde gives only text, as in: unknown field `max_row`, expected one of `default_rows`, `max_rows`
fn in_plain_words(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let near = match quoted.next() {
        Some(wanted) if message.starts_with("unknown") => suggestion(wanted, quoted),
        _ => String::new(),
    };
    let mut message = message.to_owned();
    for (serdes, plain) in PLAIN_WORDS {
        message = message.replacen(serdes, plain, 1);
    }
    format!("{message}.{near}")
}

#[cfg(test)]
mod tests;
