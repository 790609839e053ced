//! Reads a policy file, lays it over the defaults, and finds the line of the file that holds a key.

use std::{fs::File, io::Read, path::PathBuf};

use serde::{Deserialize, Serialize};
use serde_path_to_error::Segment;
use shop_sql_ipc::problem::PolicyProblem;
use toml::{
    Spanned,
    de::{DeTable, DeValue, Deserializer},
};

use crate::{settings::Policy, validation};

/// The text of the built-in policy, which holds the default of every key.
const DEFAULT_POLICY_TEXT: &str = include_str!("../policy/default.toml");
/// The longest policy file that is read.
const MAX_POLICY_FILE_BYTES: u64 = 4 << 20;
/// The values of a policy's key `version` that this release can read.
const SUPPORTED_POLICY_VERSIONS: [&str; 2] = ["1", "2"];

/// A policy file that has been read, and not yet parsed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PolicyFile {
    /// The path of the policy file, or `None` for the policy that is built into the binary.
    pub path: Option<PathBuf>,
    /// The policy file's text, exactly as it is saved.
    pub text: String,
}

/// Why the text of a policy file is not a valid policy.
#[derive(Debug)]
pub enum PolicyError {
    /// The policy file is not valid TOML.
    NotToml {
        /// The line of the policy file at which the TOML parser failed, counted from 1.
        line: usize,
        /// The TOML parser's description of the mistake.
        message: String,
    },
    /// A key of the policy is unknown, missing or of the wrong type. The message is serde's.
    WrongShape(PolicyProblem),
    /// One key of the policy has a mistake, and the message is ready to show to a person.
    AtKey(PolicyProblem),
    /// The policy parses, but its structure has mistakes, which `find_structure_problems` lists.
    Invalid(Box<Policy>),
}

impl PolicyFile {
    /// The default policy file, which is built into the binary and withholds nothing.
    pub fn built_in() -> Self {
        Self { path: None, text: DEFAULT_POLICY_TEXT.into() }
    }

    /// Reads the policy file at `path`. Fails if the file is unreadable, too long, or not UTF-8.
    pub fn read(path: PathBuf) -> Result<Self, String> {
        let cannot_read =
            |cause: String| format!("cannot read the policy {}: {cause}", path.display());
        let file = File::open(&path).map_err(|cause| cannot_read(cause.to_string()))?;
        let mut bytes = Vec::new();
        file.take(MAX_POLICY_FILE_BYTES + 1)
            .read_to_end(&mut bytes)
            .map_err(|cause| cannot_read(cause.to_string()))?;
        if bytes.len() as u64 > MAX_POLICY_FILE_BYTES {
            let limit_mib = MAX_POLICY_FILE_BYTES >> 20;
            return Err(cannot_read(format!("it is longer than the limit of {limit_mib} MiB")));
        }
        let text = String::from_utf8(bytes)
            .map_err(|cause| cannot_read(format!("{cause}. Save it as UTF-8.")))?;
        Ok(Self { path: Some(path), text })
    }

    /// Parses the file's text into a policy, fills in the defaults, and checks its structure.
    pub fn parse(&self) -> Result<Policy, PolicyError> {
        // TOML keeps a CRLF inside a multi-line string, which would change a mask or a query.
        let text = self.text.replace("\r\n", "\n");
        let stated_keys = parse_toml(&text)?;
        // The version is checked first, since a later version's keys would be reported as typos.
        check_policy_version(&stated_keys)?;
        if let Some(key) = find_list_in_place_of_table(&stated_keys, &[]) {
            let problem = PolicyProblem::new(&key, "expected a table of keys, not a list.");
            return Err(PolicyError::AtKey(problem));
        }
        let mut all_keys = DeTable::parse(DEFAULT_POLICY_TEXT).expect("tests parse the defaults");
        override_defaults(all_keys.get_mut(), stated_keys);
        let mut policy: Policy = serde_path_to_error::deserialize(Deserializer::from(all_keys))
            .map_err(policy_error_from_serde)?;
        policy.copy_view_keys_to_table_rules();
        if !validation::find_structure_problems(&policy).is_empty() {
            return Err(PolicyError::Invalid(Box::new(policy)));
        }
        Ok(policy)
    }

    /// For each problem, the number of the line in this file that states the problem's key. If the
    /// file has only the first parts of the key, the line is the one that states those.
    pub fn line_numbers_of(&self, problems: &[PolicyProblem]) -> Vec<usize> {
        let table = parse_toml(&self.text).unwrap_or_default();
        let line_starts: Vec<usize> = self.text.match_indices('\n').map(|(at, _)| at + 1).collect();
        let mut line_numbers = Vec::new();
        for problem in problems {
            let offset = byte_offset_of_key(&table, &problem.key).unwrap_or(0);
            line_numbers.push(1 + line_starts.partition_point(|&start| start <= offset));
        }
        line_numbers
    }
}

/// Parses a policy's text as TOML, keeping the position of each key.
fn parse_toml(text: &str) -> Result<DeTable<'_>, PolicyError> {
    match DeTable::parse(text) {
        Ok(table) => Ok(table.into_inner()),
        Err(error) => {
            let offset = error.span().map_or(0, |span| span.start);
            let line = line_number_at(text, offset);
            Err(PolicyError::NotToml { line, message: error.message().into() })
        }
    }
}

/// Fails unless the policy file states a `version` that this release can read.
fn check_policy_version(stated_keys: &DeTable) -> Result<(), PolicyError> {
    let version = stated_keys.get("version").and_then(|value| value.get_ref().as_integer());
    if version.is_some_and(|version| SUPPORTED_POLICY_VERSIONS.contains(&version.as_str())) {
        return Ok(());
    }
    let message = "the file must start with `version = 2` or `version = 1`, the formats that \
                   this release reads.";
    Err(PolicyError::AtKey(PolicyProblem::new(&["version"], message)))
}

/// Finds the first key of a policy that holds a list where a TOML table belongs. Serde would fill a
/// table's keys from a list by position, so `tables.t = ["ssn"]` would hide nothing.
fn find_list_in_place_of_table<'a>(
    table: &'a DeTable,
    table_key: &[&'a str],
) -> Option<Vec<&'a str>> {
    for (name, value) in table {
        let key = [table_key, &[name.get_ref().as_ref()]].concat();
        match value.get_ref() {
            DeValue::Array(list) if is_list_in_place_of_table(&key, list) => return Some(key),
            DeValue::Table(inner_table) => {
                if let Some(inner_key) = find_list_in_place_of_table(inner_table, &key) {
                    return Some(inner_key);
                }
            }
            _ => {}
        }
    }
    None
}

/// Whether a list that a policy has under this key stands where a TOML table belongs.
fn is_list_in_place_of_table(key: &[&str], list: &[Spanned<DeValue>]) -> bool {
    // `tests` is the one section that is a list, and each test in it must be a table.
    if key == ["tests"] {
        return list.iter().any(|test| !test.get_ref().is_table());
    }
    matches!(
        key,
        [_] | ["tables" | "queries" | "views" | "variables" | "databases", _]
            | ["queries", _, "params", _]
            | ["tables" | "views", _, "tenant"]
            | ["databases", _, "tables", _]
            | ["databases", _, "tables", _, "tenant"]
    )
}

/// Writes the keys that a policy file states over the default keys. Where both have a TOML table
/// under one key, the two tables are merged. Any other stated value replaces its default.
fn override_defaults<'a>(defaults: &mut DeTable<'a>, stated_keys: DeTable<'a>) {
    for (key, stated_value) in stated_keys {
        let span = stated_value.span();
        let default_value = defaults.get_mut(key.get_ref().as_ref()).map(Spanned::get_mut);
        match (default_value, stated_value.into_inner()) {
            (Some(DeValue::Table(default_section)), DeValue::Table(stated_section)) => {
                override_defaults(default_section, stated_section);
            }
            (_, value) => {
                defaults.insert(key, Spanned::new(span, value));
            }
        }
    }
}

/// Converts serde's error about an unknown, missing or mistyped key into a policy error that names
/// the key. An entry of `[[tests]]` is named by its number, counted from 1.
fn policy_error_from_serde(error: serde_path_to_error::Error<toml::de::Error>) -> PolicyError {
    let mut key = Vec::new();
    for segment in error.path() {
        match segment {
            Segment::Map { key: part } => key.push(part.clone()),
            Segment::Seq { index } if key == ["tests"] => key.push((index + 1).to_string()),
            _ => {}
        }
    }
    PolicyError::WrongShape(PolicyProblem { key, message: error.inner().message().into() })
}

/// The byte offset at which the policy file states a dotted key, or as many of the key's first
/// parts as the file has. Returns `None` if the file lacks even the first part.
fn byte_offset_of_key(table: &DeTable, key: &[String]) -> Option<usize> {
    let (first_part, other_parts) = key.split_first()?;
    let (name, value) = match table.get_key_value(first_part.as_str()) {
        Some(entry) => entry,
        // A table's or a column's name may be in another letter case than the file's, as in SQL.
        None => table.iter().find(|(name, _)| name.get_ref().eq_ignore_ascii_case(first_part))?,
    };
    let inner_offset = match value.get_ref() {
        DeValue::Table(inner_table) => byte_offset_of_key(inner_table, other_parts),
        DeValue::Array(tests) => byte_offset_in_tests(tests, other_parts),
        _ => None,
    };
    Some(inner_offset.unwrap_or(name.span().start))
}

/// The byte offset at which the policy file states a key inside its list of `[[tests]]`. The key's
/// first part is the test's number, counted from 1.
fn byte_offset_in_tests(tests: &[Spanned<DeValue>], key: &[String]) -> Option<usize> {
    let (number, other_parts) = key.split_first()?;
    let index = number.parse::<usize>().ok()?.checked_sub(1)?;
    let test = tests.get(index)?;
    let inner_offset = match test.get_ref() {
        DeValue::Table(test_keys) => byte_offset_of_key(test_keys, other_parts),
        _ => None,
    };
    Some(inner_offset.unwrap_or(test.span().start))
}

/// The number, counted from 1, of the line of `text` that holds the byte at `offset`.
fn line_number_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}
