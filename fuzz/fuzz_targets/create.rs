//! The scanners of stored `CREATE` statements keep the promises that `lib/sql/src/create/mod.rs` lists.
#![no_main]

use rusqlite::Connection;
use shop_sql_syntax::{
    create::{self, CreateIndex, CreateTable, CreateView, CreateVirtualTable, CreatedObject},
    token::{Token, tokens},
};

libfuzzer_sys::fuzz_target!(|sql: &str| {
    // SQLite reads no statement past a NUL.
    let sql = sql.split('\0').next().unwrap_or_default();
    // Every scanner gets every text, since a schema's row can claim any type.
    check_statement(sql);
    check_table(sql);
    check_index(sql);
    check_view(sql);
    check_virtual_table(sql);
    compare_with_sqlite(sql);
    // Coverage does not lead the fuzzer to a keyword in another letter case.
    compare_with_sqlite(&sql.to_ascii_lowercase());
});

fn check_statement(sql: &str) {
    let first = create::first_statement(sql);
    assert!(first == sql || sql[first.len()..].starts_with(';'));
    if let Some(
        CreatedObject::Table(name)
        | CreatedObject::View(name)
        | CreatedObject::VirtualTable { name, .. },
    ) = CreatedObject::parse(sql)
    {
        assert!(tokens(&sql[..name.end]).last().unwrap().is_name(&name.text));
    }
    let _ = (
        create::named_collations(sql),
        create::called_functions(sql),
        create::has_main_qualifier(sql),
    );
}

fn check_table(sql: &str) {
    let table = CreateTable::parse(sql);
    assert!(sql.starts_with(&format!("{}{}", table.before_options, table.options)));
    assert!(!has_semicolon(table.options));
    let mut previous_end = 0;
    for column in &table.columns {
        let _ = (column.name(), column.type_word(), column.is_array());
        let Some(generated) = column.generated_clause() else { continue };
        // Callers replace these places one after the other.
        assert!(generated.byte_range.start >= previous_end);
        previous_end = generated.byte_range.end;
        assert_eq!(&sql[generated.byte_range], generated.expression);
        let all: Vec<Token> = tokens(generated.expression).collect();
        assert!(
            all[0].is("(") && all[all.len() - 1].is(")") && is_balanced(&all[1..all.len() - 1])
        );
        for name in all.iter().filter_map(Token::as_name) {
            assert!(column.may_be_computed_from(&name));
        }
    }
}

fn check_index(sql: &str) {
    let index = CreateIndex::parse(sql);
    assert!(!has_semicolon(index.condition));
    for term in &index.terms {
        assert!(is_balanced(term.tokens()));
        let scanned_again = tokens(term.text()).map(|token| token.text);
        assert!(scanned_again.eq(term.tokens().iter().map(|token| token.text)));
    }
}

fn check_view(sql: &str) {
    let view = CreateView::parse(sql);
    assert!(sql.starts_with(view.before_query) && sql.ends_with(view.query));
    let between = &sql[view.before_query.len()..sql.len() - view.query.len()];
    assert!(between.is_empty() || between.eq_ignore_ascii_case("AS"));
}

fn check_virtual_table(sql: &str) {
    let table = CreateVirtualTable::parse(sql);
    for module in ["fts3", "fts4", "fts5"] {
        if let Some(content) = table.full_text_options(module).unwrap().content {
            assert!(table.possible_tables(true).contains(&content));
            assert!(table.possible_tables(false).contains(&content));
        }
    }
}

/// If SQLite accepts the text as a table's statement, it must report what the scanner found.
fn compare_with_sqlite(sql: &str) {
    let Some(CreatedObject::Table(name)) = CreatedObject::parse(sql) else { return };
    // `CREATE TABLE … AS SELECT` is never stored, and could run for ever.
    let has_list = tokens(&sql[name.end..]).next().is_some_and(|token| token.is("("));
    if !has_list || !tokens(sql).next().is_some_and(|token| token.is("CREATE")) {
        return;
    }
    let db = Connection::open_in_memory().unwrap();
    if db.execute(create::first_statement(sql), []).is_err() {
        return;
    }
    let table = CreateTable::parse(sql);

    let options = "SELECT wr, strict FROM pragma_table_list WHERE schema = 'main' AND name = ?";
    // A table can take the name of the function that would describe it.
    let Ok(reported) = db.query_row(options, [&name.text], |row| Ok((row.get(0)?, row.get(1)?)))
    else {
        assert!(name.text.eq_ignore_ascii_case("pragma_table_list"));
        return;
    };
    assert_eq!((table.has_option("WITHOUT"), table.has_option("STRICT")), reported);

    // `hidden` is 2 for a generated column that is computed on reading, and 3 for a stored one.
    let mut reported: Vec<(String, u8)> = Vec::new();
    db.pragma(None, "table_xinfo", name.text.as_str(), |row| {
        reported.push((row.get("name")?, row.get("hidden")?));
        Ok(())
    })
    .unwrap();
    let mut scanned = Vec::new();
    for column in &table.columns {
        let hidden = match column.generated_clause() {
            None => 0,
            Some(generated) if generated.is_stored => 3,
            Some(_) => 2,
        };
        scanned.push((column.name(), hidden));
    }
    assert_eq!(scanned, reported);
}

fn has_semicolon(sql: &str) -> bool {
    tokens(sql).any(|token| token.is(";"))
}

fn is_balanced(all: &[Token]) -> bool {
    let mut depth = 0;
    for token in all {
        if token.is("(") {
            depth += 1;
        } else if token.is(")") {
            depth -= 1;
        }
        if depth < 0 {
            return false;
        }
    }
    depth == 0
}
