//! `policy init --tenant`: ties each table to a tenant, by a column of its own or along its foreign keys.

use std::collections::{BTreeMap, HashSet};

use shop_sql_messages::findings::{Draft, DraftTable};
use shop_sql_session::RealData;
use shop_sql_sqlite::{
    catalog::{Affinity, Column, Kind},
    error::{Result, or_sql_error},
};
use shop_sql_syntax::names::{typed, words};

use crate::related::{Key, Related};

pub const VARIABLE: &str = "tenant";

/// Gives each of the draft's tables its filter, or else leaves it out.
pub fn tie(draft: &mut Draft, real: RealData, related: &Related, tenant: &str) -> Result<()> {
    let mut columns: BTreeMap<String, Vec<Column>> = BTreeMap::new();
    for table in real.catalog.objects().iter().filter(|table| table.kind == Kind::Table) {
        columns.extend(
            or_sql_error(real.connection.stored_columns(&table.name))?
                .ok()
                .map(|all| (table.name.clone(), all)),
        );
    }
    let by_column = tenant_columns(&columns, related, tenant);
    let is_a_number = |column: &&Column| column.declared_type.to_ascii_uppercase().contains("INT");
    let typed_columns = || {
        by_column.values().filter(|column| Affinity::of(&column.declared_type) != Affinity::None)
    };
    let is_text = typed_columns().any(|column| !is_a_number(column));
    draft.tenant_type =
        (!by_column.is_empty()).then(|| if is_text { "string" } else { "integer" }.into());

    let is_unique = |key: &Key| is_unique(real, key, &columns);
    let keys: Vec<&Key> =
        related.keys.iter().filter(|key| key.child != key.parent && is_unique(key)).collect();
    let keys: Vec<&Key> =
        keys.into_iter().filter(|key| !by_column.contains_key(key.child.as_str())).collect();
    let roots: HashSet<&str> = by_column.keys().copied().collect();
    let doubts = doubts(&columns, related, &roots, &with_descendants(roots.clone(), &keys));
    let doubtful = with_descendants(doubts.keys().copied().collect(), &keys);
    let keys: Vec<&Key> =
        keys.into_iter().filter(|key| !doubtful.contains(key.child.as_str())).collect();
    let links = links_in_order(roots, keys, &|key| may_be_null(key, &columns[&key.child]));
    let withheld: HashSet<(String, String)> =
        draft.tables.iter().flat_map(withheld_columns).collect();
    for table in draft
        .tables
        .iter_mut()
        .filter(|table| real.catalog.find(&table.name).is_some_and(|own| own.kind != Kind::View))
    {
        let name = table.name.as_str();
        match (by_column.get(name), links.get(name)) {
            (Some(column), _) => {
                table.rows = Some(format!("{} = :{VARIABLE}", typed(&column.name)))
            }
            (None, Some(keys)) => follow(table, keys, &columns[&keys[0].child], related, &withheld),
            (None, None) if doubtful.contains(name) => {
                let inherited = || "belongs to a table that no key ties to a tenant".into();
                table.left_out = Some(doubts.get(name).cloned().unwrap_or_else(inherited));
            }
            (None, None) => {
                table.left_out = Some(
                    "nothing ties it to a tenant. Show it only if all tenants may see all of it"
                        .into(),
                )
            }
        }
    }
    let followed: HashSet<&String> = links.values().flatten().map(|key| &key.parent).collect();
    draft.tables.iter_mut().for_each(|table| table.is_followed = followed.contains(&table.name));
    Ok(())
}

/// By table: the tenant's column, or the key of the table that most of those refer to.
fn tenant_columns<'a>(
    columns: &'a BTreeMap<String, Vec<Column>>,
    related: &'a Related,
    tenant: &str,
) -> BTreeMap<&'a str, &'a Column> {
    let find = |table: &str, name: &str| {
        columns.get(table)?.iter().find(|column| column.name.eq_ignore_ascii_case(name))
    };
    let declared = related
        .keys
        .iter()
        .filter(|key| matches!(&key.pairs[..], [(own, _)] if own.eq_ignore_ascii_case(tenant)));
    let source = |key: &Key| related.source_of(&key.parent, &key.pairs[0].1);
    let usual = declared
        .clone()
        .map(source)
        .max_by_key(|one| declared.clone().filter(|key| source(key) == *one).count());
    let mut all: BTreeMap<&str, &Column> =
        columns.keys().filter_map(|table| Some((table.as_str(), find(table, tenant)?))).collect();
    // A namesake that leads elsewhere holds other ids.
    all.retain(|table, _| {
        declared.clone().all(|key| key.child != *table || Some(source(key)) == usual)
    });
    let referred = declared.filter(|key| Some(source(key)) == usual);
    all.extend(
        referred.filter_map(|key| Some((key.parent.as_str(), find(&key.parent, &key.pairs[0].1)?))),
    );
    all
}

/// SQLite accepts a foreign key to columns that are not unique, and `follows` does not.
fn is_unique(real: RealData, key: &Key, columns: &BTreeMap<String, Vec<Column>>) -> bool {
    let is_referenced =
        |name: &str| key.pairs.iter().any(|(_, other)| other.eq_ignore_ascii_case(name));
    let indexes = real.connection.stored_indexes(&key.parent).unwrap_or_default();
    let mut unique = indexes
        .iter()
        .filter(|index| index.unique && !index.partial && index.columns.len() == key.pairs.len());
    unique.any(|index| {
        index.columns.iter().all(|column| column.name.as_deref().is_some_and(is_referenced))
    }) || key.pairs.len() == 1
        && columns
            .get(&key.parent)
            .into_iter()
            .flatten()
            .any(|column| column.is_rowid && is_referenced(&column.name))
}

/// By table, why its declared keys may not say whose a row is. They could lead only to the row's author.
fn doubts<'a>(
    columns: &'a BTreeMap<String, Vec<Column>>,
    related: &Related,
    roots: &HashSet<&str>,
    owned: &HashSet<&str>,
) -> BTreeMap<&'a str, String> {
    let joined = |name: &str| words(name).concat();
    let keys_to_owned = related.keys.iter().filter(|key| owned.contains(key.parent.as_str()));
    let named_after =
        |table: &&str| Some(format!("{}id", words(table).pop()?.trim_end_matches('s')));
    let mut references: HashSet<String> = owned.iter().filter_map(named_after).collect();
    references.extend(keys_to_owned.flat_map(Key::columns).map(|own| joined(&own)));
    let doubt = |table: &str, own: &[Column]| {
        let declared: Vec<String> =
            related.keys_of(table).flat_map(Key::columns).map(|own| joined(&own)).collect();
        let names_a_type =
            |stem: &str| own.iter().any(|column| joined(&column.name) == format!("{stem}type"));
        let has_content_type =
            related.keys_of(table).any(|key| joined(&key.parent).ends_with("contenttype"));
        own.iter().filter(|column| !column.is_rowid).find_map(|column| {
            let name = Some(joined(&column.name)).filter(|name| !declared.contains(name))?;
            let stem = name
                .strip_suffix("id")
                .or(name.strip_suffix("pk"))
                .filter(|stem| !stem.is_empty())?;
            // As in Django's `content_type_id` with `object_id`, or Rails's `owner_type` with `owner_id`.
            if has_content_type || stem.ends_with("object") || names_a_type(stem) {
                return Some("refers to rows of any table, so no key ties it to a tenant".into());
            }
            let is_own = named_after(&table).as_ref() == Some(&name);
            (references.contains(&name) && !is_own).then(|| {
                format!(
                    "has {}, which looks like a key to a tenant's row but is not declared",
                    column.name
                )
            })
        })
    };
    let others = columns.iter().filter(|(table, _)| !roots.contains(table.as_str()));
    others.filter_map(|(table, own)| Some((table.as_str(), doubt(table, own)?))).collect()
}

fn with_descendants<'a>(mut tables: HashSet<&'a str>, keys: &[&'a Key]) -> HashSet<&'a str> {
    while let Some(key) = keys
        .iter()
        .find(|key| tables.contains(key.parent.as_str()) && !tables.contains(key.child.as_str()))
    {
        tables.insert(&key.child);
    }
    tables
}

fn may_be_null(key: &Key, columns: &[Column]) -> bool {
    let is_part =
        |column: &Column| key.pairs.iter().any(|(own, _)| column.name.eq_ignore_ascii_case(own));
    columns.iter().any(|column| is_part(column) && !column.not_null)
}

/// For each table that can be tied, its keys to the tables that were tied before it.
fn links_in_order<'a>(
    mut tied: HashSet<&'a str>,
    mut keys: Vec<&'a Key>,
    is_optional: &dyn Fn(&Key) -> bool,
) -> BTreeMap<&'a str, Vec<&'a Key>> {
    let reachable = with_descendants(tied.clone(), &keys);
    keys.retain(|key| reachable.contains(key.parent.as_str()));
    let mut links = BTreeMap::new();
    loop {
        let is_ready = |key: &&&Key| tied.contains(key.parent.as_str());
        let waiting = |for_optional: bool| -> HashSet<&str> {
            let unready =
                keys.iter().filter(|key| !is_ready(key) && is_optional(key) == for_optional);
            unready.map(|key| key.child.as_str()).collect()
        };
        // In a circle, some table must go before one of its parents. It is best one that need not have that parent.
        let waiting = [false, true].map(waiting);
        let next = keys
            .iter()
            .filter(is_ready)
            .min_by_key(|key| waiting.each_ref().map(|tables| tables.contains(key.child.as_str())));
        let Some(child) = next.map(|key| key.child.as_str()) else { return links };
        links.insert(
            child,
            keys.iter().filter(is_ready).filter(|key| key.child == child).copied().collect(),
        );
        keys.retain(|key| key.child != child);
        tied.insert(child);
    }
}

fn withheld_columns(table: &DraftTable) -> impl Iterator<Item = (String, String)> {
    let all =
        table.columns.iter().filter(|column| column.left_out.is_some() || table.left_out.is_some());
    all.map(|column| (table.name.clone(), column.name.to_ascii_lowercase()))
}

/// A key that may be NULL need not have a parent, but any parent that it has must be visible.
fn follow(
    table: &mut DraftTable,
    keys: &[&Key],
    columns: &[Column],
    related: &Related,
    withheld: &HashSet<(String, String)>,
) {
    let is_optional = |key: &&Key| {
        let is_shown = |(_, other): &(String, String)| {
            !withheld.contains(&(key.parent.clone(), other.to_ascii_lowercase()))
        };
        keys.len() > 1 && may_be_null(key, columns) && key.pairs.iter().all(is_shown)
    };
    let (optional, required): (Vec<&Key>, Vec<&Key>) = keys.iter().copied().partition(is_optional);
    table.follows =
        required.iter().map(|key| (key.parent.clone(), related.columns_to_name(key))).collect();
    let is_null = |key: &Key| {
        key.pairs
            .iter()
            .map(|(own, _)| format!("{} IS NULL", typed(own)))
            .collect::<Vec<_>>()
            .join(" OR ")
    };
    let condition = |key: &&Key| {
        let (child, parent) = (typed(&key.child), typed(&key.parent));
        let equal = key
            .pairs
            .iter()
            .map(|(own, other)| format!("{parent}.{} = +{child}.{}", typed(other), typed(own)));
        format!(
            "({} OR EXISTS (SELECT 1 FROM {parent} WHERE {}))",
            is_null(key),
            equal.collect::<Vec<_>>().join(" AND ")
        )
    };
    let mut conditions: Vec<String> = optional.iter().map(condition).collect();
    if required.is_empty() {
        conditions.push(format!(
            "NOT ({})",
            optional
                .iter()
                .map(|key| format!("({})", is_null(key)))
                .collect::<Vec<_>>()
                .join(" AND ")
        ));
    }
    table.rows = Some(conditions.join(" AND ")).filter(|rows| !rows.is_empty());
}
