//! Binds values to a statement's `:name` placeholders.

use rusqlite::Statement;
use shop_sql_ipc::argument::Argument;
use shop_sql_messages::failure::Code;

use crate::{error::Result, functions::arguments::sql_value};

/// Binds to each `:name` in a statement the argument of that name. Fails if a placeholder has no
/// argument.
// RENAME: bind_named_arguments
pub fn bind(statement: &mut Statement, arguments: &[(String, Argument)]) -> Result<()> {
    for index in 1..=statement.parameter_count() {
        let placeholder = statement.parameter_name(index).unwrap_or("?");
        let argument =
            arguments.iter().find(|(name, _)| placeholder.strip_prefix(':') == Some(name));
        let Some((_, argument)) = argument else {
            return Err(Code::InvalidArgument
                .because(format!("No value is bound to {placeholder}."))
                .into());
        };
        statement.raw_bind_parameter(index, sql_value(argument))?;
    }
    Ok(())
}
