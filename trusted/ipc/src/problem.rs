//! Describes a mistake in a policy file.

use serde::{Deserialize, Serialize};

/// A mistake in a policy file, and the key that holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PolicyProblem {
    /// The parts of the dotted TOML key that holds the mistake, such as `["limits", "max_rows"]`.
    pub key: Vec<String>,
    /// What is wrong with the key's value, in words for the policy's author.
    pub message: String,
}

impl PolicyProblem {
    /// Describes a mistake at the TOML key whose dotted parts are `key`.
    pub fn new(key: &[&str], message: impl Into<String>) -> Self {
        Self { key: key.iter().map(|&part| part.to_owned()).collect(), message: message.into() }
    }
}
