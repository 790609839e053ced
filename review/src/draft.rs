//! Drafts a first policy for `policy init`, by leaving out whatever `policy check` would warn of.
//!
//! # Terms
//!
//! - The **draft** lists every table and column of the database.
//! - A table or column is **left out** once the draft holds a reason not to show it. The printed
//!   policy has it as a comment, with that reason.
//! - A **finding** is a warning of a likely mistake in a policy, such as a visible password column.
//!
//! # The rounds
//!
//! The draft starts by showing everything. Each round turns the draft into a policy, and looks for
//! that policy's findings. Then one of three things happens:
//!
//! 1. If a finding is about something that is still shown, that is left out, with every column that a
//!    foreign key makes hold the same values. Another round follows.
//! 2. Otherwise, if a tenant column was asked for and the draft has no row filters yet, the module
//!    `tenants` adds them. Another round follows. The filters come last so that the earlier rounds
//!    look at the values of all tenants.
//! 3. Otherwise the draft is finished, once it has a note on each rule that withholds rows from every
//!    tenant.
//!
//! A round keeps its samples for the next one, which reads a table again only if they do not settle it.
//!
//! # What always holds
//!
//! - What is left out never comes back, so the rounds end.
//! - The finished draft has no finding on anything that it shows.
//! - No reason quotes a value from the database.
//!
//! # An example
//!
//! Round 1 finds that `users.email` looks sensitive, and leaves it out. `invites.sent_to` is a foreign
//! key to that column, and goes too. Round 2 finds that the view `mailing_list` cannot be shown
//! without `users.email`, and leaves the view out. The agent saw nothing of it in that round, so no
//! third round is needed.

use std::collections::{BTreeMap, HashMap};

use shop_sql_config::{
    HidingMode, ParameterDeclaration, ParameterKind, Policy, RelatedTable, RelatedTables,
    TENANT_VARIABLE, TableAccess, TableRules, TenantColumn,
};
use shop_sql_messages::{
    findings::{
        DraftColumn, DraftTable, DraftedPolicy, FindingsReply, NamedRelation, PolicyFinding,
    },
    review::ReviewProgress,
};
use shop_sql_rules::PolicyWithInputs;
use shop_sql_session::{DatabaseReader, RealData};
use shop_sql_sqlite::{
    allowance::Deadline,
    catalog::ObjectKind,
    error::{Result, catch_sql_error},
};

use crate::{
    findings::{TableSamples, find_mistakes_with_samples},
    foreign_keys::ForeignKeyGraph,
    tenants::{add_tenant_rules, note_rows_of_no_tenant},
};

/// The samples that one round keeps for the next may take one part in this many of `limits.memory_mib`.
const MEMORY_PARTS: usize = 16;

/// Drafts a policy that lists every table and column, and leaves out those that look sensitive. With a
/// `tenant_column`, the draft also filters each table to one tenant's rows. The rules of
/// `current_policy` are ignored, and its other settings are used.
pub fn draft_policy(
    reader: &mut DatabaseReader,
    current_policy: &Policy,
    tenant_column: Option<&str>,
    deadline: Deadline,
    on_progress: fn(ReviewProgress),
) -> Result<DraftedPolicy> {
    let mut open_policy = current_policy.without_rules();
    open_policy.access.hiding = HidingMode::Sealed;
    let (mut draft, foreign_keys) = reader.read_as_reviewer_under(
        reader_rules_with(reader, &open_policy),
        deadline,
        |real| {
            let foreign_keys = ForeignKeyGraph::read_from_schema(real)?;
            Ok((draft_that_shows_everything(real, &foreign_keys)?, foreign_keys))
        },
    )?;

    let mut trial_policy = open_policy.clone();
    trial_policy.access.tables = Some(TableAccess::Listed);
    let without_value =
        ParameterDeclaration { kind: ParameterKind::String, description: None, default: None };
    trial_policy.variables.insert(TENANT_VARIABLE.into(), without_value);

    let bytes_for_samples = current_policy.limits.memory_bytes() as usize / MEMORY_PARTS;
    let mut samples = TableSamples::default();
    let mut pending_tenant_column = tenant_column;
    loop {
        trial_policy.tables = table_rules_of_draft(&draft);
        let rules = reader_rules_with(reader, &trial_policy);
        // A read can be run again, so each run starts from the same draft and the same samples.
        let round = reader.read_as_reviewer_under(rules, deadline, |real| {
            let mut kept = TableSamples::with_room_for(bytes_for_samples);
            let found =
                find_mistakes_with_samples(real, &foreign_keys, &samples, &mut kept, on_progress)?;
            let mut revised = draft.clone();
            let shows_less = revise_draft(&mut revised, real, &found)?;
            Ok(Round { draft: revised, samples: kept, shows_less })
        })?;
        draft = round.draft;
        samples = round.samples;
        if round.shows_less {
            continue;
        }
        let Some(column) = pending_tenant_column else { break };
        let rules = reader_rules_with(reader, &open_policy);
        draft = reader.read_as_reviewer_under(rules, deadline, |real| {
            let mut with_rules = draft.clone();
            add_tenant_rules(&mut with_rules, real, &foreign_keys, column)?;
            Ok(with_rules)
        })?;
        pending_tenant_column = None;
    }
    Ok(draft)
}

/// What one round of drafting leaves for the next.
struct Round {
    draft: DraftedPolicy,
    samples: TableSamples,
    /// Whether the draft now shows less than the policy that the round has checked.
    shows_less: bool,
}

/// Leaves out of a draft what its findings warn of, and returns whether it then shows less. If it does
/// not, and has its tenant filters, it gets its last notes. `real` must be read under the draft's rules.
fn revise_draft(draft: &mut DraftedPolicy, real: RealData, found: &FindingsReply) -> Result<bool> {
    let has_tenant_filters = draft.tenant_type.is_some();
    if !has_tenant_filters {
        draft.sampled.clone_from(&found.sampled);
    }
    let left_out_before = count_left_out_items(draft);
    let hidden_views_before = count_left_out_hidden_views(draft, real);
    leave_out_subjects_of_findings(draft, found);
    if count_left_out_items(draft) > left_out_before {
        leave_out_columns_with_same_values(draft);
    }
    // Leaving out a view that could not be shown anyway changes nothing for the agent.
    let new_hidden_views = count_left_out_hidden_views(draft, real) - hidden_views_before;
    let shows_less = count_left_out_items(draft) > left_out_before + new_hidden_views;
    if has_tenant_filters && !shows_less {
        note_rows_of_no_tenant(draft, real)?;
    }
    Ok(shows_less)
}

/// Returns a copy of the reader's rules in which `policy` takes the place of the reader's own policy.
fn reader_rules_with(reader: &DatabaseReader, policy: &Policy) -> PolicyWithInputs {
    reader.rules().with_policy(policy.clone())
}

/// Makes a draft policy that shows every table and column that can be read and named.
fn draft_that_shows_everything(
    real: RealData,
    foreign_keys: &ForeignKeyGraph,
) -> Result<DraftedPolicy> {
    let schema = real.connection.schema_name;
    let page_count =
        real.connection.query_number_as_server(&format!("PRAGMA {schema}.page_count"))?;
    let page_size =
        real.connection.query_number_as_server(&format!("PRAGMA {schema}.page_size"))?;
    let mut draft = DraftedPolicy {
        database_bytes: (page_count * page_size) as u64,
        ..DraftedPolicy::default()
    };
    for table in real.agent.tables() {
        let mut drafted = DraftTable { name: table.name.clone(), ..DraftTable::default() };
        match catch_sql_error(real.agent.columns(table))? {
            Ok(columns) if table.kind == ObjectKind::Table => {
                for column in columns {
                    drafted.columns.push(new_draft_column(&table.name, column.name, foreign_keys));
                }
            }
            // A view or a virtual table is shown or left out whole, so its columns are not listed.
            Ok(_) => {}
            Err(cause) => drafted.left_out = Some(format!("cannot be read: {cause}")),
        }
        draft.tables.push(drafted);
    }
    Ok(draft)
}

/// Makes a draft policy's entry for one column. The column is shown, unless its name is not UTF-8 and
/// so cannot be written in a policy file.
fn new_draft_column(table: &str, name: String, foreign_keys: &ForeignKeyGraph) -> DraftColumn {
    let mut left_out = None;
    if name.contains(char::REPLACEMENT_CHARACTER) {
        left_out = Some("has a name that is not UTF-8".into());
    }
    DraftColumn { left_out, kind: foreign_keys.root_column(table, &name), name }
}

/// Turns a draft into a policy's `[tables]` section. A table that is left out gets no entry, unless
/// another table's rule depends on it. Its entry then says that it is hidden.
fn table_rules_of_draft(draft: &DraftedPolicy) -> BTreeMap<String, TableRules> {
    let mut all_rules = BTreeMap::new();
    for table in &draft.tables {
        let hidden = table.left_out.is_some();
        if hidden && !table.is_needed_by_other_rules {
            continue;
        }
        let mut rules = TableRules {
            hidden,
            rows: table.rows.clone(),
            tenant: table.tenant.clone().map(|column| TenantColumn { column, shares_null: false }),
            follows: to_related_tables(&table.follows),
            referenced_by: to_related_tables(&table.referenced_by),
            ..TableRules::default()
        };
        if !hidden && !table.columns.is_empty() {
            let shown = table.columns.iter().filter(|column| column.left_out.is_none());
            rules.columns = Some(shown.map(|column| column.name.clone()).collect());
        }
        all_rules.insert(table.name.clone(), rules);
    }
    all_rules
}

/// Turns a draft's `follows` or `referenced_by` into a policy's.
fn to_related_tables(relations: &[NamedRelation]) -> RelatedTables {
    let mut related = Vec::new();
    for NamedRelation { table, columns } in relations {
        related.push(RelatedTable { table: table.clone(), columns: columns.clone() });
    }
    RelatedTables(related)
}

/// Counts the tables and the columns that a draft policy leaves out.
fn count_left_out_items(draft: &DraftedPolicy) -> usize {
    let tables = draft.tables.iter().filter(|table| table.left_out.is_some());
    let all_columns = draft.tables.iter().flat_map(|table| &table.columns);
    let columns = all_columns.filter(|column| column.left_out.is_some());
    tables.count() + columns.count()
}

/// Counts the views that a draft policy leaves out, and that the plan of `real` hides too.
fn count_left_out_hidden_views(draft: &DraftedPolicy, real: RealData) -> usize {
    let left_out = draft.tables.iter().filter(|table| table.left_out.is_some());
    let entries = left_out.filter_map(|table| real.plan.entry(&table.name));
    entries.filter(|entry| entry.kind == ObjectKind::View && !entry.is_shown()).count()
}

/// Leaves out of the draft each table that could not be read, and each table or column that a finding
/// warns of.
fn leave_out_subjects_of_findings(draft: &mut DraftedPolicy, findings: &FindingsReply) {
    for table in &mut draft.tables {
        if findings.failing.contains(&table.name) {
            table.left_out = Some("could not be read to its end".into());
        }
    }
    let mut tables_by_name: HashMap<String, &mut DraftTable> =
        draft.tables.iter_mut().map(|table| (table.name.clone(), table)).collect();
    for finding in &findings.found {
        if let Some(table) = tables_by_name.get_mut(&finding.table) {
            leave_out_column_or_table(table, finding);
        }
    }
}

/// Leaves out the column that a finding is about. Leaves out the whole table if the finding names no
/// column, or one that the draft does not list, as with a view. An earlier reason is kept.
fn leave_out_column_or_table(table: &mut DraftTable, finding: &PolicyFinding) {
    let risk = &finding.risk;
    let Some(name) = &finding.column else {
        table.left_out.get_or_insert(risk.clone());
        return;
    };
    if let Some(column) = table.columns.iter_mut().find(|column| column.name == *name) {
        column.left_out.get_or_insert(risk.clone());
    } else {
        table.left_out.get_or_insert(format!("its column {name} {risk}"));
    }
}

/// Leaves out each column that foreign keys join to a column which is left out, since the two hold
/// the same values. A table that has no column left is then left out too.
fn leave_out_columns_with_same_values(draft: &mut DraftedPolicy) {
    // Columns that foreign keys join have the same `kind`.
    let mut first_left_out_by_kind = HashMap::new();
    for table in &draft.tables {
        for column in table.columns.iter().filter(|column| column.left_out.is_some()) {
            let qualified_name = format!("{}.{}", table.name, column.name);
            first_left_out_by_kind.entry(column.kind.clone()).or_insert(qualified_name);
        }
    }
    for table in draft.tables.iter_mut().filter(|table| !table.columns.is_empty()) {
        for column in &mut table.columns {
            if let Some(other) = first_left_out_by_kind.get(&column.kind) {
                column.left_out.get_or_insert(format!("holds the values of {other}"));
            }
        }
        if table.columns.iter().all(|column| column.left_out.is_some()) {
            table.left_out.get_or_insert("has no other column".into());
        }
    }
}
