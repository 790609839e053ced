//! A mistake in a policy file.

use serde::{Deserialize, Serialize};

/// A mistake in a policy file, and the key that holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub key: Vec<String>,
    pub message: String,
}

impl Problem {
    pub fn new(key: &[&str], message: impl Into<String>) -> Self {
        Self { key: key.iter().map(|&part| part.to_owned()).collect(), message: message.into() }
    }
}
