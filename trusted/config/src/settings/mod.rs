//! The keys of a policy file, as types. Their defaults are in `policy/default.toml`.
//!
//! Serde names a type in its error for a value of the wrong type. Where a type has
//! `#[serde(expecting = …)]`, that text is shown instead, so that the message stays close to the
//! name of the file's section.

mod policy;
mod sections;
mod table_rules;

pub use policy::{MAIN, MAX_ATTACHED, Policy, lookup};
pub use sections::{
    Access, AttachedDatabase, Audit, Database, Definition, Hiding, InheritedLimit, LandlockNeed,
    Limits, MIN_KEY_BYTES, NamedQuery, Parameter, ParameterKind, PolicyTest, PolicyView,
    ReviewRules, Sandbox, Sealed, Secrets, TableAccess,
};
pub use table_rules::TableRules;
