//! Reads a policy file over the defaults, and finds the line that holds a key.

use std::{fs::File, io::Read, path::PathBuf};

use serde::{Deserialize, Serialize};
use serde_path_to_error::Segment;
use shop_sql_ipc::problem::Problem;
use toml::de::{DeTable, DeValue, Deserializer};

use crate::{settings::Policy, validation};

const DEFAULT: &str = include_str!("../policy/default.toml");
const MAX_BYTES: u64 = 4 << 20;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PolicyFile {
    /// None for the built-in policy.
    pub path: Option<PathBuf>,
    /// The file's text, exactly as it is saved.
    pub text: String,
}

/// Why a file is no policy.
#[derive(Debug)]
pub enum PolicyError {
    NotToml {
        line: usize,
        message: String,
    },
    /// A key is unknown, missing or of the wrong type. The message is serde's.
    WrongShape(Problem),
    At(Problem),
    /// `validation::problems` says why.
    Invalid(Box<Policy>),
}

impl PolicyFile {
    pub fn built_in() -> Self {
        Self { path: None, text: DEFAULT.into() }
    }

    pub fn read(path: PathBuf) -> Result<Self, String> {
        let cannot = |cause: String| format!("cannot read the policy {}: {cause}", path.display());
        let mut bytes = Vec::new();
        let read =
            File::open(&path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        read.map_err(|cause| cannot(cause.to_string()))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(cannot(format!("it is longer than the limit of {} MiB", MAX_BYTES >> 20)));
        }
        let text = String::from_utf8(bytes)
            .map_err(|cause| cannot(format!("{cause}. Save it as UTF-8.")))?;
        Ok(Self { path: Some(path), text })
    }

    pub fn parse(&self) -> Result<Policy, PolicyError> {
        // TOML keeps a CRLF inside a multi-line string, which would change a mask or a query.
        let text = self.text.replace("\r\n", "\n");
        let own = DeTable::parse(&text).map_err(|error| PolicyError::NotToml {
            line: line_at(&text, error.span().map_or(0, |span| span.start)),
            message: error.message().into(),
        })?;
        // First, since a later version's keys would otherwise be reported as typos.
        let version =
            own.get_ref().get("version").and_then(|version| version.get_ref().as_integer());
        if !version.is_some_and(|version| ["1", "2"].contains(&version.as_str())) {
            let message = "the file must start with `version = 2` or `version = 1`, the formats that this release reads.";
            return Err(PolicyError::At(Problem::new(&["version"], message)));
        }
        if let Some(key) = list_in_place_of_table(own.get_ref(), &[]) {
            return Err(PolicyError::At(Problem::new(
                &key,
                "expected a table of keys, not a list.",
            )));
        }
        let mut merged = DeTable::parse(DEFAULT).expect("tests parse the defaults");
        overlay(merged.get_mut(), own.into_inner());
        let policy =
            serde_path_to_error::deserialize(Deserializer::from(merged)).map_err(wrong_shape)?;
        if !validation::problems(&policy).is_empty() {
            return Err(PolicyError::Invalid(Box::new(policy)));
        }
        Ok(policy)
    }

    /// For each problem, the line that states its key, or as much of the key as the file has.
    pub fn lines_of(&self, problems: &[Problem]) -> Vec<usize> {
        let table = DeTable::parse(&self.text).map(|table| table.into_inner()).unwrap_or_default();
        let line_starts: Vec<usize> = self.text.match_indices('\n').map(|(at, _)| at + 1).collect();
        let offsets = problems.iter().map(|problem| offset_of(&table, &problem.key).unwrap_or(0));
        offsets.map(|offset| 1 + line_starts.partition_point(|&start| start <= offset)).collect()
    }
}

/// Serde would fill a table's keys from a list by position, so `tables.t = ["ssn"]` would hide nothing.
fn list_in_place_of_table<'a>(table: &'a DeTable, outer: &[&'a str]) -> Option<Vec<&'a str>> {
    table.iter().find_map(|(name, value)| {
        let key = [outer, &[name.get_ref().as_ref()]].concat();
        match (value.get_ref(), &key[..]) {
            (DeValue::Array(tests), ["tests"]) => {
                tests.iter().any(|test| !test.get_ref().is_table()).then_some(key)
            }
            (
                DeValue::Array(_),
                [_]
                | ["tables" | "queries" | "views" | "variables" | "databases", _]
                | ["queries", _, "params", _]
                | ["databases", _, "tables", _],
            ) => Some(key),
            (DeValue::Table(inner), _) => list_in_place_of_table(inner, &key),
            _ => None,
        }
    })
}

fn overlay<'a>(base: &mut DeTable<'a>, own: DeTable<'a>) {
    for (key, value) in own {
        let span = value.span();
        match (
            base.get_mut(key.get_ref().as_ref()).map(|default| default.get_mut()),
            value.into_inner(),
        ) {
            (Some(DeValue::Table(defaults)), DeValue::Table(section)) => overlay(defaults, section),
            (_, value) => drop(base.insert(key, toml::Spanned::new(span, value))),
        }
    }
}

fn wrong_shape(error: serde_path_to_error::Error<toml::de::Error>) -> PolicyError {
    let mut key = Vec::new();
    for segment in error.path() {
        match segment {
            Segment::Map { key: part } => key.push(part.clone()),
            Segment::Seq { index } if key == ["tests"] => key.push((index + 1).to_string()),
            _ => {}
        }
    }
    PolicyError::WrongShape(Problem { key, message: error.inner().message().into() })
}

/// A test is named by its number, from 1.
fn offset_of(table: &DeTable, key: &[String]) -> Option<usize> {
    let (first, rest) = key.split_first()?;
    let as_in_sql = || table.iter().find(|(name, _)| name.get_ref().eq_ignore_ascii_case(first));
    let (found, value) = table.get_key_value(first.as_str()).or_else(as_in_sql)?;
    let inner = match (value.get_ref(), rest) {
        (DeValue::Table(inner), _) => offset_of(inner, rest),
        (DeValue::Array(tests), [number, rest @ ..]) => {
            let test =
                number.parse::<usize>().ok().and_then(|number| tests.get(number.checked_sub(1)?));
            test.map(|test| {
                test.get_ref()
                    .as_table()
                    .and_then(|keys| offset_of(keys, rest))
                    .unwrap_or(test.span().start)
            })
        }
        _ => None,
    };
    inner.or(Some(found.span().start))
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}
