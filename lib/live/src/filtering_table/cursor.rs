//! Runs a filtering table's own query for one loop of the agent's query, and hands its rows on.

use std::{ops::Range, rc::Rc};

use rusqlite::{ffi, types::ValueRef};
use shop_sql_sqlite::connection::{CodeResult, RawValue, encode_value};

use super::{
    condition::ConditionForm,
    join_index::{JoinIndex, hash_join_values},
    table::{
        FilteringTable, FilteringTableStatement, JoinIndexKey, JoinIndexState, NumberedScan,
        RuleCompiler,
    },
};

/// The position of one loop of the agent's query among the rows of a filtering table.
pub struct FilteringTableCursor {
    filtering_table: Rc<FilteringTable>,
    /// The scan that the loop is running. It is `None` until the loop first starts.
    current_scan: Option<NumberedScan>,
    /// The form that each of the scan's conditions takes in the filtering table's query, given the
    /// condition's present value.
    condition_forms: Vec<ConditionForm>,
    /// The filtering table's own query, which the cursor keeps from one run of the loop to the
    /// next.
    statement: Option<FilteringTableStatement>,
    /// The rows that are left, if the loop's rows come from a join index and not from `statement`.
    join_matches: Option<JoinMatches>,
    /// The number of the statement's current row, from 1. It serves as the rowid of a row that has
    /// no key.
    row_number: i64,
    /// Whether the loop has gone past its last row.
    pub is_at_end: bool,
}

/// The rows of a join index that match one probe, and that the cursor has not yet passed.
struct JoinMatches {
    index: Rc<JoinIndex>,
    /// The positions of those rows in the index. The first is the cursor's current row.
    remaining_rows: Range<usize>,
}

/// What one run of a loop over a filtering table starts with.
#[derive(Clone, Copy)]
struct LoopArguments<'a> {
    /// The scan that was planned for the loop.
    planned_scan: &'a NumberedScan,
    /// The present value of each of the scan's conditions.
    values: &'a [RawValue<'a>],
    /// The function that compiles the filtering table's own query, if no compiled statement fits.
    compile: RuleCompiler<'a>,
}

impl FilteringTableCursor {
    /// Makes a cursor on `filtering_table` that is not on any row yet.
    pub fn new(filtering_table: Rc<FilteringTable>) -> Self {
        Self {
            filtering_table,
            current_scan: None,
            condition_forms: Vec::new(),
            statement: None,
            join_matches: None,
            row_number: 0,
            is_at_end: true,
        }
    }

    /// Starts the scan with this number, and goes to its first row. `values` has a value for each
    /// of the scan's conditions.
    pub fn start_scan(
        &mut self,
        scan_number: usize,
        values: &[RawValue],
        compile: RuleCompiler,
    ) -> CodeResult<()> {
        let planned = self.filtering_table.find_scan(scan_number)?;
        self.current_scan = Some(planned.clone());
        self.join_matches = None;
        self.condition_forms.clear();
        let mut has_probe = false;
        let mut real_index_serves_probe = false;
        for (taken, &value) in planned.scan.conditions.iter().zip(values) {
            let form = self.filtering_table.condition_form(&taken.condition, value)?;
            self.condition_forms.push(form);
            if taken.condition.is_probe() {
                has_probe = true;
                real_index_serves_probe |=
                    taken.is_served_by_index && form != ConditionForm::Omitted;
            }
        }
        let arguments = LoopArguments { planned_scan: &planned, values, compile };
        if has_probe && !real_index_serves_probe {
            let join_index = self.find_or_build_join_index(arguments)?;
            if let Some(index) = join_index {
                return self.start_in_join_index(index, arguments);
            }
        }
        self.start_statement(arguments)
    }

    /// Goes to the first row of a join index that may match the present values of the scan's
    /// probes.
    fn start_in_join_index(
        &mut self,
        index: Rc<JoinIndex>,
        arguments: LoopArguments,
    ) -> CodeResult<()> {
        let conditions = arguments.planned_scan.scan.conditions.iter().zip(arguments.values);
        let probes = conditions.filter(|(taken, _)| taken.condition.is_probe());
        let remaining_rows =
            index.rows_with_hash(hash_join_values(probes.map(|(_, &value)| value))?);
        self.is_at_end = remaining_rows.is_empty();
        self.join_matches = Some(JoinMatches { index, remaining_rows });
        Ok(())
    }

    /// Returns the join index for this scan, which is built at the scan's second probe. Returns
    /// `None` at the first probe, and if the rows do not fit.
    fn find_or_build_join_index(
        &mut self,
        arguments: LoopArguments,
    ) -> CodeResult<Option<Rc<JoinIndex>>> {
        let mut encoded_constants = Vec::new();
        for (taken, value) in arguments.planned_scan.scan.conditions.iter().zip(arguments.values) {
            if taken.condition.is_constant {
                encode_value(value.read()?, &mut encoded_constants);
            }
        }
        let key = JoinIndexKey { scan_number: arguments.planned_scan.number, encoded_constants };
        let old_state = self.filtering_table.join_indexes.borrow().get(&key).cloned();
        let new_state = match old_state {
            Some(JoinIndexState::Built(index)) => return Ok(Some(index)),
            Some(JoinIndexState::TooLarge) => return Ok(None),
            Some(JoinIndexState::ProbedOnce) => {
                let forms_for_this_probe = self.condition_forms.clone();
                let state = self.build_join_index(arguments)?;
                self.condition_forms = forms_for_this_probe;
                state
            }
            None => JoinIndexState::ProbedOnce,
        };
        self.filtering_table.join_indexes.borrow_mut().insert(key, new_state.clone());
        match new_state {
            JoinIndexState::Built(index) => Ok(Some(index)),
            JoinIndexState::ProbedOnce | JoinIndexState::TooLarge => Ok(None),
        }
    }

    /// Reads all the visible rows that meet the scan's constant conditions into a join index,
    /// unless they do not fit. This changes `condition_forms`.
    fn build_join_index(&mut self, arguments: LoopArguments) -> CodeResult<JoinIndexState> {
        let scan = &arguments.planned_scan.scan;
        let mut joined_positions = Vec::new();
        for (taken, form) in scan.conditions.iter().zip(&mut self.condition_forms) {
            if !taken.condition.is_constant {
                *form = ConditionForm::Omitted;
            }
            if taken.condition.is_probe() {
                let position = scan.results.value_positions[taken.condition.column];
                joined_positions.push(position.ok_or(ffi::SQLITE_INTERNAL)?);
            }
        }
        let mut index = JoinIndex::default();
        self.start_statement(arguments)?;
        while !self.is_at_end {
            let row = &self.statement.as_ref().ok_or(ffi::SQLITE_INTERNAL)?.statement;
            let joined_values = joined_positions.iter().map(|&position| row.column(position));
            index.start_row(hash_join_values(joined_values)?);
            for position in 0..scan.results.expressions.len() {
                index.push_value(row.column(position).read()?);
            }
            if self.filtering_table.visible_table.stored_key.is_empty() {
                index.push_value(ValueRef::Integer(self.row_number));
            }
            if index.size_in_bytes() > self.filtering_table.max_join_index_bytes {
                return Ok(JoinIndexState::TooLarge);
            }
            self.advance()?;
        }
        index.sort_rows();
        Ok(JoinIndexState::Built(Rc::new(index)))
    }

    /// Binds the conditions' values to the filtering table's own query, and goes to that query's
    /// first row.
    fn start_statement(&mut self, arguments: LoopArguments) -> CodeResult<()> {
        let LoopArguments { planned_scan: planned, values, compile } = arguments;
        let forms = &self.condition_forms;
        let previous = self.statement.take();
        let fitting = match previous {
            Some(previous) if previous.is_compiled_for(planned.number, forms) => previous,
            Some(previous) => {
                self.filtering_table.return_statement(previous);
                self.filtering_table.take_statement(planned, forms, compile)?
            }
            None => self.filtering_table.take_statement(planned, forms, compile)?,
        };
        let statement = &mut self.statement.insert(fitting).statement;
        statement.reset();
        let mut parameter_number = 0;
        let mut bind_next = |value: RawValue| {
            parameter_number += 1;
            statement.bind(parameter_number, value)
        };
        for (form, &value) in forms.iter().zip(values) {
            match form {
                ConditionForm::Omitted => {}
                ConditionForm::List(_) => value.each_in_list(&mut bind_next)?,
                ConditionForm::Exact | ConditionForm::OrAnyText | ConditionForm::OrAnyBlob => {
                    bind_next(value)?
                }
            }
        }
        self.row_number = 0;
        self.advance()
    }

    /// Goes to the next row, or past the last one.
    pub fn advance(&mut self) -> CodeResult<()> {
        if let Some(matches) = &mut self.join_matches {
            matches.remaining_rows.start += 1;
            self.is_at_end = matches.remaining_rows.is_empty();
        } else if let Some(running) = &mut self.statement {
            self.row_number += 1;
            let has_row = self.filtering_table.unless_reentered(|| running.statement.step())?;
            self.is_at_end = !has_row;
        }
        Ok(())
    }

    /// The rowid of the current row, for a filtering table without a key. It is the row's number in
    /// the filtering table's own query.
    pub fn current_rowid(&self) -> i64 {
        let (Some(matches), Some(current)) = (&self.join_matches, &self.current_scan) else {
            return self.row_number;
        };
        // A join index keeps each row's number after the row's values.
        let position = current.scan.results.expressions.len();
        matches.index.row_value(matches.remaining_rows.start, position).as_i64().unwrap_or_default()
    }

    /// The current row's value in the filtering table's `column`, and that value's subtype, which
    /// is 0 if it has none.
    pub fn value_and_subtype(&self, column: usize) -> CodeResult<(ValueRef<'_>, u32)> {
        let results = &self.current_scan.as_ref().ok_or(ffi::SQLITE_INTERNAL)?.scan.results;
        // If SQLite said that it would not use this column, then giving a NULL could make a wrong
        // answer.
        let Some(&Some(position)) = results.value_positions.get(column) else {
            return Err(ffi::SQLITE_INTERNAL);
        };
        let value = self.current_result(position)?;
        let mut subtype = 0;
        for &(generated_column, subtype_position) in &results.subtype_positions {
            if generated_column == column {
                subtype = self.current_result(subtype_position)?.as_i64().unwrap_or(0) as u32;
            }
        }
        Ok((value, subtype))
    }

    /// The current row's value at this position among the results of the filtering table's own
    /// query.
    fn current_result(&self, position: usize) -> CodeResult<ValueRef<'_>> {
        if let Some(matches) = &self.join_matches {
            return Ok(matches.index.row_value(matches.remaining_rows.start, position));
        }
        self.statement.as_ref().ok_or(ffi::SQLITE_INTERNAL)?.statement.column(position).read()
    }
}

impl Drop for FilteringTableCursor {
    fn drop(&mut self) {
        let statement = self.statement.take();
        if let Some(statement) = statement {
            self.filtering_table.return_statement(statement);
        }
    }
}
