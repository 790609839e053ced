//! The keys of a policy file, as types. Their defaults are in `policy/default.toml`.
//!
//! Serde names a type in its error for a value of the wrong type. Where a type has
//! `#[serde(expecting = …)]`, that text is shown instead, so that the message stays close to the
//! name of the file's section.

mod policy;
mod sections;
mod table_rules;
mod tenant_column;

pub use policy::{MAIN_DATABASE_NAME, MAX_ATTACHED_DATABASES, Policy, get_ignoring_case};
pub use sections::{
    AccessSection, AttachedDatabase, AuditSection, BusinessTermDefinition, DatabaseSection,
    ExportsSection, HidingMode, InheritedMemoryLimit, LandlockSetting, MIN_KEY_BYTES, NamedQuery,
    ParameterDeclaration, ParameterKind, PolicyLimits, PolicyTest, PolicyView, ReviewRules,
    SandboxSection, SealedCopySection, SecretsSection, TableAccess,
};
pub use table_rules::{ResolvedRowFilter, TableRules};
pub use tenant_column::TenantColumn;
