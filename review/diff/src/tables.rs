//! Lists the tables, columns, values and rows of one database that the agent gains and loses.

use std::collections::{BTreeMap, BTreeSet};

use shop_sql_config::{Policy, TableRules, Tool, get_ignoring_case};
use shop_sql_messages::{
    comparison::{PolicyComparison, VisibleRowChanges},
    review::PolicyVisibility,
};
use shop_sql_syntax::tree::ExprKind;

use crate::{
    change::{PolicyChange, PolicyChanges},
    drift::{ChangedTables, RowSetChange},
    markdown::{code_span, code_span_list, sql_code_span},
    old_and_new::OldAndNew,
    sql_text::{
        calls_pseudonym, is_same_sql, lowercase_set, parse_as_select_result,
        uses_what_the_agent_cannot,
    },
    under_policy::{TableUnderPolicy, TablesUnderPolicy, shown_table, tables_under_both},
};

/// Lists what the agent gains and loses in one database when the new policy replaces the old one.
/// `old_has_pseudonyms` says whether the old policy showed pseudonyms in any of its databases.
pub fn compare_tables(
    policies: OldAndNew<&Policy>,
    verdicts: &PolicyComparison,
    old_has_pseudonyms: bool,
) -> Vec<PolicyChange> {
    let tables = tables_under_both(policies, verdicts);
    let mut comparer = TableComparer {
        policies,
        old_has_pseudonyms,
        changed_tables: ChangedTables::between(policies, &tables),
        changes: PolicyChanges::default(),
    };
    let all_names: BTreeSet<&String> = tables.old.keys().chain(tables.new.keys()).collect();
    for name in all_names {
        let count_before = comparer.changes.changes.len();
        comparer.compare_table(name, &tables, verdicts.rows.get(name));
        // A policy finds a table's rules quickest by the name's own spelling.
        let spelling =
            tables.new.get(name).or(tables.old.get(name)).map_or(name, |table| &table.name);
        comparer.compare_shared_mark(spelling);
        if comparer.changes.changes.len() == count_before {
            comparer.report_edit_without_effect(name, &tables);
        }
    }
    comparer.report_drift_of_named_queries();
    comparer.changes.changes
}

/// Compares the tables of one database under two policies, and collects the changes.
struct TableComparer<'a> {
    /// The two policies, as they apply to this database.
    policies: OldAndNew<&'a Policy>,
    /// Whether the old policy showed pseudonyms in any of its databases.
    old_has_pseudonyms: bool,
    /// The tables that the agent sees differently under the new policy.
    changed_tables: ChangedTables,
    /// The policy changes that have been found so far.
    changes: PolicyChanges,
}

impl TableComparer<'_> {
    /// Records every change in what the agent sees of one table.
    fn compare_table(
        &mut self,
        lowercase_name: &str,
        tables: &OldAndNew<TablesUnderPolicy>,
        row_counts: Option<&VisibleRowChanges>,
    ) {
        let shown_before = shown_table(&tables.old, lowercase_name);
        let shown_after = shown_table(&tables.new, lowercase_name);
        match (shown_before, shown_after) {
            (Some(old), Some(new)) => {
                self.compare_view_definition(old, new);
                self.compare_row_filter(old, new, row_counts);
                self.compare_columns(old, new);
                self.compare_column_allow_list(&new.name);
                self.compare_columns_to_come(new);
            }
            (None, Some(new)) => self.report_gained_table(tables.old.get(lowercase_name), new),
            (Some(old), None) => self.report_lost_table(old, tables.new.get(lowercase_name)),
            (None, None) => {}
        }
    }

    /// Records that a table's rules were edited, if they were. The caller has found that the agent
    /// sees the same of this table under both policies.
    fn report_edit_without_effect(
        &mut self,
        lowercase_name: &str,
        tables: &OldAndNew<TablesUnderPolicy>,
    ) {
        let is_shown = shown_table(&tables.new, lowercase_name).is_some();
        let table = tables.new.get(lowercase_name).or(tables.old.get(lowercase_name));
        let name = table.map_or(lowercase_name, |table| &table.name);
        // The masks, filter and view of a shown table have been compared already, by their meaning.
        let is_edited = visibility_keys_differ(self.policies, name)
            || (!is_shown && rule_texts_differ(self.policies, name));
        if !is_edited {
            return;
        }
        let effect = if is_shown { "they show the same" } else { "it stays hidden" };
        self.changes.add_not_widening(name, format!("Its rules changed, but {effect}."));
    }

    /// Records that a table which was hidden or missing is visible under the new policy.
    fn report_gained_table(&mut self, old: Option<&TableUnderPolicy>, new: &TableUnderPolicy) {
        let mut message = if let Some(view) = get_ignoring_case(&self.policies.new.views, &new.name)
        {
            format!("The agent gains the view {}.", sql_code_span(&view.sql))
        } else if let Some(PolicyVisibility::Hidden { reason }) = old.map(|table| &table.verdict) {
            let kind = view_or_table(new);
            format!("This {kind} was hidden ({}), and is now visible.", code_span(reason))
        } else {
            "It is now visible.".into()
        };
        let mut columns = Vec::new();
        for column in new.columns.values() {
            let name = code_span(&column.name);
            match &column.verdict {
                PolicyVisibility::Visible => columns.push(name),
                PolicyVisibility::Masked { mask } => {
                    columns.push(format!("{name} as {}", sql_code_span(mask)));
                }
                PolicyVisibility::Hidden { .. } => {}
            }
        }
        if !columns.is_empty() {
            message += &format!(" Columns: {}.", columns.join(", "));
        }
        if let Some(filter) = &new.row_filter {
            message += &format!(" Rows: {}.", sql_code_span(filter));
        }
        self.changes.add_widening(&new.name, message);
    }

    /// Records that a table which was visible is hidden or missing under the new policy.
    fn report_lost_table(&mut self, old: &TableUnderPolicy, new: Option<&TableUnderPolicy>) {
        let message = match new.map(|table| &table.verdict) {
            Some(PolicyVisibility::Hidden { reason }) => {
                format!("It is now hidden ({}).", code_span(reason))
            }
            _ => "It is removed.".into(),
        };
        self.changes.add_not_widening(&old.name, message);
    }

    /// Records a change if a view has other SQL under the new policy, or reads a changed table.
    fn compare_view_definition(&mut self, old: &TableUnderPolicy, new: &TableUnderPolicy) {
        let policy_views = self.policies.map(|policy| get_ignoring_case(&policy.views, &new.name));
        match (policy_views.old, policy_views.new) {
            (Some(old_view), Some(new_view)) if !is_same_sql(&old_view.sql, &new_view.sql) => {
                let old_sql = sql_code_span(&old_view.sql);
                let new_sql = sql_code_span(&new_view.sql);
                let message = format!("The view was {old_sql}, and is now {new_sql}.");
                self.changes.add_widening(&new.name, message);
            }
            (Some(_), Some(view)) => {
                let Some(drift) = self.describe_drift_of(&view.sql) else { return };
                let widens =
                    !self.agent_could_apply_rules_of(new) || uses_what_the_agent_cannot(&view.sql);
                self.changes.add(&new.name, widens, format!("The view {drift}."));
            }
            (None, None) => {
                let base_tables = self.changed_tables.changed_base_tables(old, new);
                let Some(drift) = describe_changed_reads(&base_tables) else { return };
                let widens = !self.agent_could_apply_rules_of(new);
                let message = format!("This {} {drift}.", view_or_table(new));
                self.changes.add(&new.name, widens, message);
            }
            (Some(_), None) | (None, Some(_)) => {
                self.changes.add_widening(&new.name, "The name now means something else.");
            }
        }
    }

    /// Records a change if a table's row filter is added, removed or edited, or reads a changed table.
    fn compare_row_filter(
        &mut self,
        old: &TableUnderPolicy,
        new: &TableUnderPolicy,
        row_counts: Option<&VisibleRowChanges>,
    ) {
        let Some(mut message) = self.describe_filter_change(old, new) else { return };
        if let Some(VisibleRowChanges { gained, lost, examined, complete }) = row_counts {
            let first = if *complete { "" } else { "first " };
            message += &format!(
                " Of today's {first}{examined} rows, the agent gains {gained} and loses {lost}."
            );
        } else {
            message += " Its rows could not be counted.";
        }
        let widens = self.changed_tables.row_change(old, new) == RowSetChange::MayGainRows;
        self.changes.add(&new.name, widens, message);
    }

    /// Says in a sentence or two how a table's row filter has changed. Returns `None` if it has not.
    fn describe_filter_change(
        &self,
        old: &TableUnderPolicy,
        new: &TableUnderPolicy,
    ) -> Option<String> {
        match (&old.row_filter, &new.row_filter) {
            (None, None) => None,
            (None, Some(filter)) => {
                Some(format!("Its rows are now filtered by {}.", sql_code_span(filter)))
            }
            (Some(filter), None) => {
                Some(format!("Its row filter {} is removed.", sql_code_span(filter)))
            }
            (Some(old_filter), Some(new_filter)) if is_same_sql(old_filter, new_filter) => {
                let drift = self.describe_drift_of(new_filter)?;
                Some(format!("Its row filter {} {drift}.", sql_code_span(new_filter)))
            }
            (Some(old_filter), Some(new_filter)) => {
                let old_sql = sql_code_span(old_filter);
                let new_sql = sql_code_span(new_filter);
                let mut message = format!("Its row filter was {old_sql}, and is now {new_sql}.");
                if let Some(drift) = self.describe_drift_of(new_filter) {
                    message += &format!(" It {drift}.");
                }
                Some(message)
            }
        }
    }

    /// Records a change for each column of a table that is shown differently under the new policy.
    fn compare_columns(&mut self, old: &TableUnderPolicy, new: &TableUnderPolicy) {
        let all_columns: BTreeMap<_, _> = old.columns.iter().chain(&new.columns).collect();
        for (lowercase_name, column) in all_columns {
            let subject = format!("{}.{}", new.name, column.name);
            let old_verdict = old.shown_column(lowercase_name);
            let new_verdict = new.shown_column(lowercase_name);
            self.compare_column(subject, old, OldAndNew { old: old_verdict, new: new_verdict });
        }
    }

    /// Records a change if one column is shown differently under the new policy. A verdict is `None`
    /// where the column is hidden or missing.
    fn compare_column(
        &mut self,
        subject: String,
        old_table: &TableUnderPolicy,
        verdicts: OldAndNew<Option<&PolicyVisibility>>,
    ) {
        use PolicyVisibility::{Masked, Visible};
        match (verdicts.old, verdicts.new) {
            (Some(_), None) => self.changes.add_not_widening(subject, "It is now hidden."),
            (None, Some(Visible)) => {
                self.changes.add_widening(subject, "It was hidden, and is now visible.");
            }
            (None, Some(Masked { mask })) => {
                let message = format!("It was hidden, and now shows as {}.", sql_code_span(mask));
                self.changes.add_widening(subject, message);
            }
            (Some(Masked { mask }), Some(Visible)) => {
                let message = format!("Its mask {} is removed.", sql_code_span(mask));
                self.changes.add_widening(subject, message);
            }
            (Some(Visible), Some(Masked { mask })) => {
                let widens = self.mask_may_reveal_more(mask, old_table);
                let risk = if widens { ", which may read what was withheld" } else { "" };
                let message = format!("It is now masked by {}{risk}.", sql_code_span(mask));
                self.changes.add(subject, widens, message);
            }
            (Some(Masked { mask: old_mask }), Some(Masked { mask: new_mask })) => {
                let old_sql = sql_code_span(old_mask);
                let new_sql = sql_code_span(new_mask);
                if !is_same_sql(old_mask, new_mask) {
                    let widens = self.mask_may_reveal_more(new_mask, old_table);
                    let message = format!("Its mask was {old_sql}, and is now {new_sql}.");
                    self.changes.add(subject, widens, message);
                } else if let Some(drift) = self.describe_drift_of(new_mask) {
                    self.changes.add_widening(subject, format!("Its mask {new_sql} {drift}."));
                }
            }
            _ => {}
        }
    }

    /// Records a change if a table gains or loses the key `shared`. Gaining it widens access even if
    /// the same rows show, since nothing then holds the table to one tenant's rows.
    fn compare_shared_mark(&mut self, table: &str) {
        let is_shared =
            self.policies.map(|policy| policy.rules_for(table).is_some_and(|rules| rules.shared));
        let mut sections = self.policies.new.tables.keys().chain(self.policies.old.tables.keys());
        if is_shared.old == is_shared.new {
            return;
        }
        let name =
            sections.find(|name| name.eq_ignore_ascii_case(table)).map_or(table, String::as_str);
        if is_shared.new {
            let message = "It is now marked `shared`, so every tenant may see the same rows of it.";
            self.changes.add_widening(name, message);
        } else {
            self.changes.add_not_widening(name, "It is no longer marked `shared`.");
        }
    }

    /// Records a change for each name in the new policy's `columns` that the table lacks today, if
    /// a column of that name would show more than under the old policy.
    fn compare_columns_to_come(&mut self, table: &TableUnderPolicy) {
        let OldAndNew { old, new } = rules_or_default(self.policies, &table.name);
        for name in new.columns.iter().flatten() {
            if table.columns.contains_key(&name.to_ascii_lowercase()) {
                continue;
            }
            let old_mask = get_ignoring_case(&old.mask, name);
            let new_mask = get_ignoring_case(&new.mask, name);
            let has_same_mask = match (old_mask, new_mask) {
                (Some(old_mask), Some(new_mask)) => {
                    is_same_sql(old_mask, new_mask) && self.describe_drift_of(new_mask).is_none()
                }
                (None, None) => true,
                _ => false,
            };
            if has_same_mask && !old.hides_column(name) {
                continue;
            }
            let shown_as = match new_mask {
                Some(mask) => format!("show as {}", sql_code_span(mask)),
                None => "be visible, with no mask".into(),
            };
            let message = format!("The table lacks it today. Once it exists, it will {shown_as}.");
            self.changes.add_widening(format!("{}.{name}", table.name), message);
        }
    }

    /// Records a change if a table gains or loses the key `columns`, which lists its visible columns.
    fn compare_column_allow_list(&mut self, table: &str) {
        let has_list = self
            .policies
            .map(|policy| policy.rules_for(table).is_some_and(|rules| rules.columns.is_some()));
        if has_list.old && !has_list.new {
            self.changes.add_widening(
                table,
                "It no longer has `columns`, so a column that is added later will be visible.",
            );
        } else if has_list.new && !has_list.old {
            self.changes.add_not_widening(
                table,
                "It now has `columns`, so a column that is added later will be hidden.",
            );
        }
    }

    /// Whether a new mask may tell the agent something that the old policy withheld. A new pseudonym
    /// may, since it can be joined with the pseudonyms that the old policy showed.
    fn mask_may_reveal_more(&self, mask: &str, old_table: &TableUnderPolicy) -> bool {
        let links_to_old_pseudonyms = self.old_has_pseudonyms && calls_pseudonym(mask);
        links_to_old_pseudonyms || !reads_only_visible_columns(mask, old_table)
    }

    /// Whether the agent could write a query of its own that applies this view's masks and row filter
    /// to the tables that it sees.
    fn agent_could_apply_rules_of(&self, view: &TableUnderPolicy) -> bool {
        let rules = self.policies.new.rules_for(&view.name);
        let masks = rules.into_iter().flat_map(|rules| rules.mask.values());
        let needs_privilege =
            masks.chain(&view.row_filter).any(|rule| uses_what_the_agent_cannot(rule));
        self.agent_could_run_own_sql() && !needs_privilege
    }

    /// Whether the old policy offered the tool that runs the agent's own SQL.
    fn agent_could_run_own_sql(&self) -> bool {
        self.policies.old.offers_tool(Tool::QueryDatabase)
    }

    /// Records a widening change for each named query that reads a changed table, if the agent cannot
    /// run SQL of its own. Named queries are then its only way to the data, and fewer rows in one
    /// table can mean more rows in an answer.
    fn report_drift_of_named_queries(&mut self) {
        if self.agent_could_run_own_sql() {
            return;
        }
        for (name, query) in &self.policies.new.queries {
            if !self.policies.old.queries.contains_key(name) {
                continue;
            }
            if let Some(drift) = self.describe_drift_of(&query.sql) {
                self.changes.add_widening(format!("queries.{name}"), format!("It {drift}."));
            }
        }
    }

    /// Returns a phrase that names the changed tables which `sql` reads, or `None` if it reads none.
    fn describe_drift_of(&self, sql: &str) -> Option<String> {
        describe_changed_reads(&self.changed_tables.changed_tables_read_by(sql))
    }
}

/// Returns a phrase such as "reads `orders`, which the agent now sees differently", or `None` if the
/// set of changed tables is empty.
fn describe_changed_reads(changed_tables: &BTreeSet<String>) -> Option<String> {
    if changed_tables.is_empty() {
        return None;
    }
    Some(format!("reads {}, which the agent now sees differently", code_span_list(changed_tables)))
}

/// Returns the word that a message uses for a table or view: "view" or "table".
fn view_or_table(table: &TableUnderPolicy) -> &'static str {
    if table.kind == "view" { "view" } else { "table" }
}

/// Whether a mask reads nothing but columns of its own row that are visible and unmasked in `table`.
fn reads_only_visible_columns(mask: &str, table: &TableUnderPolicy) -> bool {
    let Some(tree) = parse_as_select_result(mask) else { return false };
    if !tree.sources.is_empty() {
        return false;
    }
    tree.all_subexpressions().all(|node| match &node.op {
        // A name that is not among the table's columns could be a rowid, or a column of a virtual
        // table that `*` leaves out.
        ExprKind::Unknown(written) => {
            table.shown_column(&written.name.to_ascii_lowercase())
                == Some(&PolicyVisibility::Visible)
        }
        ExprKind::Variable(_) => false,
        _ => true,
    })
}

/// Whether the two policies differ in a table's keys `hidden`, `hide` or `columns`. The order and
/// the letter case of column names do not count.
fn visibility_keys_differ(policies: OldAndNew<&Policy>, table: &str) -> bool {
    let OldAndNew { old, new } = rules_or_default(policies, table);
    // Every field is named, so that a new key does not compile until it is compared. The function
    // `rule_texts_differ` compares the masks and the keys that filter rows, and
    // `compare_shared_mark` compares `shared`.
    let TableRules {
        hidden,
        hide,
        columns,
        mask: _,
        rows: _,
        follows: _,
        referenced_by: _,
        tenant: _,
        shared: _,
        description: _,
        notes: _,
        resolved_filter: _,
    } = new;
    old.hidden != hidden
        || lowercase_set(&old.hide) != lowercase_set(&hide)
        || old.columns.as_deref().map(lowercase_set) != columns.as_deref().map(lowercase_set)
}

/// Whether the two policies differ in the text of a table's masks, view, or keys that filter rows.
fn rule_texts_differ(policies: OldAndNew<&Policy>, table: &str) -> bool {
    let OldAndNew { old, new } = rules_or_default(policies, table);
    let view_sql =
        policies.map(|policy| get_ignoring_case(&policy.views, table).map(|view| &view.sql));
    old.mask != new.mask
        || old.rows != new.rows
        || old.follows != new.follows
        || old.referenced_by != new.referenced_by
        || old.tenant != new.tenant
        || view_sql.old != view_sql.new
}

/// Returns each policy's rules for a table, with empty rules where a policy has none.
fn rules_or_default(policies: OldAndNew<&Policy>, table: &str) -> OldAndNew<TableRules> {
    policies.map(|policy| policy.rules_for(table).cloned().unwrap_or_default())
}
