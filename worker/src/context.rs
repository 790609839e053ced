//! What a tool works with during one call: the agent's view of a database, the call's deadline,
//! the room in the reply, and the warnings so far.

use std::{
    cell::RefCell,
    rc::Rc,
    time::{Duration, UNIX_EPOCH},
};

use shop_sql_config::{Policy, get_ignoring_case};
use shop_sql_ipc::argument::ParameterValue;
use shop_sql_messages::{
    call::{CallAnswer, CallReply, CallRequest, MAX_LOGGED_NAME_BYTES, WorkerCall},
    failure::truncate_with_mark,
    invisible,
    json::to_json,
};
use shop_sql_rules::VisibleTable;
use shop_sql_session::{AgentVisibleDatabase, CurrentRead};
use shop_sql_sqlite::{allowance::Deadline, error::Result};
use shop_sql_syntax::{
    admission::AdmittedQuery, names::qualified_name, tables_in, tree::TableName,
};

use crate::{
    advice::{
        checks,
        checks::{CheckWarning, QueryOutcome},
        likely_joins::{LikelyJoin, ParentKeyIndex},
        table_facts::TableFacts,
        table_finder::TableFinder,
    },
    reply::{
        cells::INVISIBLE_TEXT_WARNING,
        listing::{AnnotatedListing, Listing},
        pipe,
    },
    settings::WorkerSettings,
};

/// The most table names in one message to the front about which tables a call reads. So many fit
/// a message, however small the reply size limit is.
const MAX_TABLE_NAMES_PER_FRAME: usize = 200;
/// The share of the reply size limit that warnings may take, in percent.
const MAX_WARNINGS_PERCENT: usize = 40;

/// Everything that a tool needs to answer one call from one state of a database.
pub struct ToolContext<'a> {
    /// The worker's settings for the database that is being read.
    pub settings: &'a WorkerSettings,
    /// The policy of the database that is being read.
    pub policy: &'a Policy,
    /// The database as the agent may see it. A tool runs all its SQL through this view.
    pub agent_view: &'a AgentVisibleDatabase,
    /// The state of the database that is being read: a snapshot of its file, or a sealed copy.
    pub current_read: &'a CurrentRead<'a>,
    /// When the call must have been answered.
    pub deadline: Deadline,
    /// The front's request that is being answered.
    pub request: &'a CallRequest,
    /// Whether the call concerns this database alone, or several databases.
    scope: CallScope<'a>,
    /// When the data was current, in RFC 3339, for the reply's `asOf` key. It is set only if the
    /// policy allows answers from a copy that is out of date.
    data_as_of: Option<String>,
    /// The warnings that the reply will give the agent.
    warnings: RefCell<Vec<String>>,
}

/// Which databases a call concerns, as far as the tool that answers it must know.
#[derive(Clone, Copy)]
pub enum CallScope<'a> {
    /// The call concerns a single database.
    OneDatabase,
    /// The call is a query that joins several databases. The variant holds the facts about the
    /// query's tables, each gathered in the table's own database.
    CrossDatabaseQuery(&'a [Rc<TableFacts>]),
    /// The call lists or searches all databases, and the tool gives one database's part of that.
    PartOfListing {
        /// The bytes of the reply that the combined listing needs for its own keys and warnings.
        reserved_bytes: usize,
        /// The joins from one database to another that names and sample values suggest.
        cross_database_joins: &'a [LikelyJoin],
        /// Makes the whole answer, by adding this database's part to the earlier databases' parts.
        combine_with_earlier_parts: &'a dyn Fn(AnnotatedListing) -> CallAnswer,
    },
}

impl<'a> ToolContext<'a> {
    /// Makes a tool's context for a call on one database, with no warnings yet.
    pub fn new(
        settings: &'a WorkerSettings,
        reading: &'a CurrentRead,
        request: &'a CallRequest,
        deadline: Deadline,
    ) -> Self {
        let policy = &settings.policy;
        let mut data_as_of = None;
        if policy.sealed.max_age_ms > 0
            && let Some(since_epoch) = reading.oldest_copy_time()
        {
            data_as_of =
                Some(humantime::format_rfc3339_millis(UNIX_EPOCH + since_epoch).to_string());
        }
        Self {
            settings,
            policy,
            agent_view: reading.agent,
            current_read: reading,
            deadline,
            request,
            scope: CallScope::OneDatabase,
            data_as_of,
            warnings: RefCell::default(),
        }
    }

    /// Returns this tool context, changed to serve a call that concerns several databases.
    pub fn with_scope(self, scope: CallScope<'a>) -> Self {
        Self { scope, ..self }
    }

    /// The name under which the database is attached, or `None` for the main database.
    pub fn attached_name(&self) -> Option<&'a str> {
        self.policy.attached_as.as_deref()
    }

    /// A table's name for use in a sentence, with its database's name in front if that database is
    /// an attached one, as in `crm.people`.
    pub fn qualified_table_name(&self, table: &str) -> String {
        qualified_name(self.attached_name(), table)
    }

    /// The joins that a table probably has though no foreign key declares them: first those within
    /// its own database, and then those to another database.
    pub fn likely_joins(
        &self,
        parents: &ParentKeyIndex,
        table: &VisibleTable,
    ) -> Result<Vec<LikelyJoin>> {
        let facts = TableFacts::for_table(self.agent_view, table)?;
        let mut joins = parents.likely_joins(self.agent_view, self.deadline, &facts, false)?;
        if let CallScope::PartOfListing { cross_database_joins, .. } = self.scope {
            let name = facts.display_name();
            joins.extend(
                cross_database_joins.iter().filter(|join| join.child_table == name).cloned(),
            );
        }
        Ok(joins)
    }
}

// Warnings.
impl ToolContext<'_> {
    /// Adds a warning to the reply, unless it is there already or warnings would then take more
    /// than their share of the reply. Call this before fitting a page, since it uses up room.
    pub fn add_warning(&self, warning: String) {
        let mut warnings = self.warnings.borrow_mut();
        if warnings.contains(&warning) {
            return;
        }
        warnings.push(warning);
        let max_bytes = self.policy.limits.max_reply_bytes * MAX_WARNINGS_PERCENT / 100;
        if to_json(&*warnings).len() > max_bytes {
            warnings.pop();
        }
    }

    /// A copy of the warnings that have been added to the reply so far.
    pub fn warnings(&self) -> Vec<String> {
        self.warnings.borrow().clone()
    }

    /// Checks a valid query for mistakes that would make its result wrong, and returns them.
    pub fn find_query_mistakes(
        &self,
        sql: &str,
        arguments: &[(String, ParameterValue)],
        ran: QueryOutcome,
    ) -> Vec<CheckWarning> {
        checks::check_query(self.table_finder(), sql, arguments, ran)
    }

    /// Returns what finds the tables that this call's query names.
    pub fn table_finder(&self) -> TableFinder<'_> {
        let cross_database_tables = match self.scope {
            CallScope::CrossDatabaseQuery(tables) => tables,
            _ => &[],
        };
        TableFinder { agent: self.agent_view, cross_database_tables }
    }

    /// Checks a valid query for mistakes that would make its result wrong, and adds a warning to
    /// the reply for each.
    pub fn warn_of_query_mistakes(
        &self,
        sql: &str,
        arguments: &[(String, ParameterValue)],
        ran: QueryOutcome,
    ) {
        for mistake in self.find_query_mistakes(sql, arguments, ran) {
            let warning = mistake.to_string();
            let has_invisible_text = invisible::has_invisible_characters(&warning);
            self.add_warning(warning);
            if has_invisible_text {
                self.add_warning(INVISIBLE_TEXT_WARNING.into());
            }
        }
    }

    /// Adds the warnings that the front sent with its request to those of the reply.
    fn add_warnings_from_front(&self) {
        for warning in &self.request.front_warnings {
            self.add_warning(warning.clone());
        }
    }

    /// Adds a warning to the reply if a tool's JSON holds invisible characters. Returns whether the
    /// JSON still fits the reply beside the warnings.
    fn warn_of_invisible_text_and_check_fit(&self, json: &str) -> bool {
        if self.tool_writes_own_warnings() || !invisible::has_invisible_characters(json) {
            return true;
        }
        self.add_warning(INVISIBLE_TEXT_WARNING.into());
        json.len() <= self.byte_budget()
    }

    /// Whether the call's tool writes the reply's `warnings` key itself. The tools that return a
    /// query's rows do, since they put warnings about the rows first.
    fn tool_writes_own_warnings(&self) -> bool {
        matches!(
            self.request.call,
            WorkerCall::Query { .. } | WorkerCall::NamedQuery { .. } | WorkerCall::AllRows { .. }
        )
    }
}

// Answers.
impl ToolContext<'_> {
    /// How many bytes of JSON the tool may produce: the reply size limit, less what is added later.
    pub fn byte_budget(&self) -> usize {
        let reserved_bytes = match self.scope {
            CallScope::PartOfListing { reserved_bytes, .. } => reserved_bytes,
            _ => 0,
        };
        let added_later = self.common_keys_json().len() + reserved_bytes;
        self.policy.limits.max_reply_bytes.saturating_sub(added_later)
    }

    /// Runs a tool, and adds the keys `asOf` and `warnings` to its answer. The tool runs a second
    /// time if a warning about invisible characters leaves its first answer too little room.
    pub fn answer_with_tool(
        &self,
        mut tool: impl FnMut() -> Result<CallAnswer>,
    ) -> Result<CallAnswer> {
        self.add_warnings_from_front();
        let mut answer = tool()?;
        let fits = self.warn_of_invisible_text_and_check_fit(&answer.json);
        if !fits {
            answer = tool()?;
        }
        Ok(self.add_common_keys(answer))
    }

    /// Runs a listing tool, and returns its typed page with the data's time and the warnings, to be
    /// combined with other databases' pages. The tool runs a second time if a warning about
    /// invisible characters leaves its first page too little room.
    pub fn list_with_tool(&self, tool: impl Fn() -> Result<Listing>) -> Result<AnnotatedListing> {
        self.add_warnings_from_front();
        let mut listing = tool()?;
        let fits = self.warn_of_invisible_text_and_check_fit(&to_json(&listing));
        if !fits {
            listing = tool()?;
        }
        Ok(self.annotate_listing(listing))
    }

    /// Sends the front a provisional answer, before optional work that could hang or kill this
    /// worker. The front uses that answer if no better one arrives within `patience`.
    pub fn send_provisional_answer(&self, answer: CallAnswer, patience: Duration) -> Result<()> {
        let fits = self.warn_of_invisible_text_and_check_fit(&answer.json);
        if !fits {
            return Ok(());
        }
        self.confirm_and_send_provisional(self.add_common_keys(answer), patience)
    }

    /// Sends the front a listing as a provisional answer, which the front uses if no better one
    /// arrives within `patience`. In a listing of all databases, the earlier parts are included.
    pub fn send_provisional_listing(&self, listing: Listing, patience: Duration) -> Result<()> {
        let CallScope::PartOfListing { combine_with_earlier_parts, .. } = self.scope else {
            return self.send_provisional_answer(listing.into_answer(), patience);
        };
        let fits = self.warn_of_invisible_text_and_check_fit(&to_json(&listing));
        if !fits {
            return Ok(());
        }
        let answer = combine_with_earlier_parts(self.annotate_listing(listing));
        self.confirm_and_send_provisional(answer, patience)
    }

    /// Sends a finished provisional answer to the front, after proving that all of it was read from
    /// one committed state of the database.
    fn confirm_and_send_provisional(&self, answer: CallAnswer, patience: Duration) -> Result<()> {
        self.current_read.confirm()?;
        pipe::send_to_front(&CallReply::Provisional {
            answer,
            max_wait_ms: patience.as_millis() as u64,
        })?;
        Ok(())
    }

    /// Pairs a listing with the time when its data was current and with the reply's warnings.
    fn annotate_listing(&self, listing: Listing) -> AnnotatedListing {
        AnnotatedListing { listing, as_of: self.data_as_of.clone(), warnings: self.warnings() }
    }

    /// Inserts the keys `asOf` and `warnings` at the end of the JSON object of a tool's answer.
    fn add_common_keys(&self, mut answer: CallAnswer) -> CallAnswer {
        let closing_brace = answer.json.len() - "}".len();
        answer.json.insert_str(closing_brace, &self.common_keys_json());
        answer
    }

    /// The JSON text of the keys that any reply can have, `asOf` and `warnings`, each after a
    /// comma. A key with nothing to say is left out.
    fn common_keys_json(&self) -> String {
        let mut json = String::new();
        if let Some(as_of) = &self.data_as_of {
            json += &format!(r#","asOf":"{as_of}""#);
        }
        let warnings = self.warnings.borrow();
        if !warnings.is_empty() && !self.tool_writes_own_warnings() {
            json += &format!(r#","warnings":{}"#, to_json(&*warnings));
        }
        json
    }
}

// The audit log.
impl ToolContext<'_> {
    /// Tells the front which tables this call reads, if there is an audit log. Call this before
    /// any provisional answer is sent, so that no answer leaves without its record.
    pub fn report_tables_read(&self, table_names: impl FnOnce() -> Vec<String>) -> Result<()> {
        if !self.settings.reports_tables_read {
            return Ok(());
        }
        let mut logged_names = Vec::new();
        for name in self.agent_view.tables_and_their_sources(table_names()) {
            logged_names
                .push(truncate_with_mark(&self.qualified_table_name(&name), MAX_LOGGED_NAME_BYTES));
        }
        for names in logged_names.chunks(MAX_TABLE_NAMES_PER_FRAME) {
            pipe::send_to_front(&CallReply::TablesRead(names.into()))?;
        }
        Ok(())
    }

    /// Tells the front which tables a query reads, if there is an audit log. The query must have
    /// compiled.
    pub fn report_tables_read_by(&self, query: &AdmittedQuery) -> Result<()> {
        self.report_tables_read(|| self.own_table_names_in(query))
    }

    /// The table names in a query that can refer to this database's tables. A query that joins
    /// several databases gives none here, since each database has already been asked alone.
    pub fn own_table_names_in(&self, query: &AdmittedQuery) -> Vec<String> {
        if matches!(self.scope, CallScope::CrossDatabaseQuery(_)) {
            return Vec::new();
        }
        tables_in(query.text())
            .into_iter()
            .filter(|table| self.can_be_own_table(table))
            .map(|table| table.name)
            .collect()
    }

    /// Whether a table's name, as written in a query, can refer to a table of this database.
    fn can_be_own_table(&self, table: &TableName) -> bool {
        match (self.attached_name(), &table.database) {
            (Some(own_name), Some(qualifier)) => qualifier.eq_ignore_ascii_case(own_name),
            (Some(_), None) => false,
            (None, Some(qualifier)) => {
                get_ignoring_case(&self.policy.databases, qualifier).is_none()
            }
            (None, None) => true,
        }
    }
}
