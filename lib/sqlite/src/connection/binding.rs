//! Binds values to a statement's `:name` placeholders.

use rusqlite::Statement;
use shop_sql_ipc::argument::ParameterValue;
use shop_sql_messages::failure::FailureCode;

use crate::{error::Result, functions::arguments::sql_value};

/// Binds to each `:name` in a statement the argument of that name. Fails if a placeholder has no
/// argument.
pub fn bind_named_arguments(
    statement: &mut Statement,
    arguments: &[(String, ParameterValue)],
) -> Result<()> {
    for index in 1..=statement.parameter_count() {
        let placeholder = statement.parameter_name(index).unwrap_or("?");
        let argument =
            arguments.iter().find(|(name, _)| placeholder.strip_prefix(':') == Some(name));
        let Some((_, argument)) = argument else {
            return Err(FailureCode::InvalidArgument
                .with_message(format!("No value is bound to {placeholder}."))
                .into());
        };
        statement.raw_bind_parameter(index, sql_value(argument))?;
    }
    Ok(())
}
