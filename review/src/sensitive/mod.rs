//! Guesses whether a column holds secrets or personal data, from its name and from a sample of its
//! values. The guesses catch the usual cases, and prove nothing.

mod copies;
mod keys;
mod names;
mod profile;
mod randomness;
mod urls;
mod values;
mod word_lists;

pub use copies::{CopyFinder, VALUES_PER_CANDIDATE};
pub use keys::{KeySuspicion, is_about_users};
pub use names::{may_hold_setting_names, may_hold_setting_values, sensitive_kind_of_column_name};
pub use profile::ValueProfile;
pub use values::{SampledColumn, SensitiveValueTally, is_key_column};
