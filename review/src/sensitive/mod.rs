//! Guesses whether a column holds secrets or personal data, from its name and from a sample of its
//! values. The guesses catch the usual cases, and prove nothing.

mod names;
mod values;
mod word_lists;

pub use names::{may_hold_setting_names, may_hold_setting_values, sensitive_kind_of_column_name};
pub use values::{SampledColumn, SensitiveValueTally};
