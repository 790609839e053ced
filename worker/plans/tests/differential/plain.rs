//! A plain SQLite connection, on which a query can run as written and by a plan.

use std::rc::Rc;

use rusqlite::{Connection, Statement, types::ValueRef};
use shop_sql_ipc::argument::ParameterValue;
use shop_sql_plans::{
    Choice, Demand, PlanOptions, Relation, VisibleDatabase, explain_quicker_plan,
    instructions_executed, prepare_quicker_plan,
};
use shop_sql_sqlite::{
    allowance::{INSTRUCTIONS_PER_TICK, on_sqlite_progress},
    connection::{
        ColumnDeclaration, TemporaryTable, TemporaryTableDefinition, bind_named_arguments,
        list_same_program, register_row_collector,
    },
};
use shop_sql_syntax::{RelationSchema, tree::TableName};

pub const FORCED: PlanOptions = PlanOptions {
    demand: Demand::FirstRows,
    max_bytes: 1 << 30,
    choice: Choice::Forced { prefers_copies: true },
};
pub const FORCED_WITH_ROWIDS: PlanOptions =
    PlanOptions { choice: Choice::Forced { prefers_copies: false }, ..FORCED };
pub const USUAL: PlanOptions = PlanOptions { choice: Choice::Measured, ..FORCED };

/// Each row as text that shows its values' types, or the error.
pub type Outcome = Result<Vec<String>, String>;

pub struct Plain {
    pub db: Connection,
    arguments: Vec<(String, ParameterValue)>,
}

impl Plain {
    pub fn with(script: &str) -> Self {
        let mut db = Connection::open_in_memory().unwrap();
        db.execute_batch(script).unwrap();
        db.execute_batch("PRAGMA query_only = 1").unwrap();
        register_row_collector(&db).unwrap();
        db.progress_handler(INSTRUCTIONS_PER_TICK, Some(on_sqlite_progress)).unwrap();
        Self { db, arguments: vec![("two".into(), ParameterValue::Integer(2))] }
    }

    pub fn bound(&self, sql: &str) -> Result<Statement<'_>, String> {
        let mut statement = self.db.prepare(sql).map_err(|error| error.to_string())?;
        bind_named_arguments(&mut statement, &self.arguments).unwrap();
        Ok(statement)
    }

    pub fn as_written(&self, sql: &str) -> Outcome {
        read_rows(&mut self.bound(sql)?)
    }

    /// Returns `None` if the query gets no plan.
    pub fn by_plan(&self, sql: &str, options: PlanOptions) -> Option<Outcome> {
        Some(self.by_plan_with_instructions(sql, options)?.0)
    }

    pub fn by_plan_with_instructions(
        &self,
        sql: &str,
        options: PlanOptions,
    ) -> Option<(Outcome, u64)> {
        let mut as_written = self.bound(sql).ok()?;
        let mut plan = prepare_quicker_plan(self, sql, &self.arguments, &mut as_written, options)?;
        let rows = read_rows(&mut plan.statement);
        Some((rows, plan.instructions_executed + instructions_executed(&plan.statement)))
    }

    pub fn explain(&self, sql: &str, options: PlanOptions) -> String {
        explain_quicker_plan(self, sql, &mut self.bound(sql).unwrap(), options)
            .unwrap_or_default()
            .join("\n")
    }
}

fn read_rows(statement: &mut Statement) -> Outcome {
    let count = statement.column_count();
    let mut cursor = statement.raw_query();
    let mut rows = Vec::new();
    while let Some(row) = cursor.next().map_err(|error| error.to_string())? {
        let cells = (0..count).map(|column| match row.get_ref_unwrap(column) {
            // A sum of REAL values may differ in its last digits.
            ValueRef::Real(real) => format!("{real:.10e}"),
            ValueRef::Text(text) => format!("{:?}", String::from_utf8_lossy(text)),
            other => format!("{other:?}"),
        });
        rows.push(cells.collect::<Vec<_>>().join(" | "));
    }
    Ok(rows)
}

impl VisibleDatabase for Plain {
    fn compile(&self, sql: &str) -> Option<Statement<'_>> {
        self.db.prepare(sql).ok()
    }

    fn plan_lines(&self, sql: &str) -> Option<Vec<String>> {
        let mut statement = self.compile(&format!("EXPLAIN QUERY PLAN {sql}"))?;
        let mut cursor = statement.raw_query();
        let mut lines = Vec::new();
        while let Some(step) = cursor.next().ok()? {
            let indent = if step.get_unwrap::<_, i64>(1) == 0 { "" } else { "  " };
            lines.push(format!("{indent}{}", step.get_unwrap::<_, String>(3)));
        }
        Some(lines)
    }

    fn have_same_program(&self, sql: &str, other_sql: &str) -> Option<bool> {
        let explain = |text| self.compile(&format!("EXPLAIN {text}"));
        list_same_program(&mut explain(sql)?, &mut explain(other_sql)?).ok()
    }

    fn find_relation(&self, name: &TableName) -> Option<Relation> {
        let database = name.database.as_deref().unwrap_or("main");
        let mut look_up =
            self.compile(&format!("SELECT sql FROM {database}.sqlite_schema WHERE name = ?"))?;
        let definition: String = look_up.query_row([&name.name], |row| row.get(0)).ok()?;
        let all_columns = self.compile(&format!("SELECT * FROM {database}.{}", name.name))?;
        let view = definition.strip_prefix("CREATE VIEW").and_then(|rest| rest.split_once(" AS "));
        Some(Rc::new(RelationSchema {
            columns: all_columns.column_names().map(String::from).collect(),
            implicit_columns: vec!["rowid".into()],
            view_query: view.map(|(_, query)| query.to_owned()),
        }))
    }

    fn declaration_of_first_result(&self, statement: &Statement) -> Option<ColumnDeclaration> {
        ColumnDeclaration::of_first_result(statement)
    }

    fn add_temporary_table(
        &self,
        definition: TemporaryTableDefinition,
    ) -> Option<TemporaryTable<'_>> {
        TemporaryTable::create(&self.db, definition).ok()
    }
}
