//! No text panics the lexer or the resolver, and what is admitted is one statement that would be admitted again.
#![no_main]

use shop_sql_syntax::{admission, dialect, names, no_schema, resolve_query, token};

libfuzzer_sys::fuzz_target!(|sql: &str| {
    let mut end = 0;
    for token in token::tokens(sql) {
        assert!(token.start >= end && !token.text.is_empty());
        end = token.end();
        if let Some(name) = token.as_name() {
            let quoted = names::quote_name(&name);
            assert!(token::tokens(&quoted).map(|token| token.as_name()).eq([Some(name)]));
        }
    }
    if let Ok(query) = admission::admit(sql, usize::MAX) {
        assert!(token::tokens(query.text()).all(|token| !token.is(";")));
        assert_eq!(admission::admit(query.text(), usize::MAX).unwrap().text(), query.text());
    }
    if let Ok(tree) = resolve_query(sql, &no_schema) {
        tree.needed_columns();
        tree.expressions(tree.root()).for_each(|expr| drop(tree.to_sql(expr)));
    }
    let _ = (
        admission::check_expression(sql),
        dialect::hint_for_syntax(sql, sql.len() / 2),
        dialect::hint_for_name(sql),
        shop_sql_syntax::mend::mend_query(sql, &|_| Some(vec!["a".into()])),
    );
});
