//! Recognises a generic relation by the names of its two columns.

use shop_sql_syntax::names::words_of_name;

/// The endings of the name of a column that holds another row's key, as in `commentable_id`.
const KEY_ENDINGS: &[&str] = &["uuid", "guid", "key", "ref", "id", "pk"];
/// The endings of the name of a column that says which table such a key is for, as in
/// `commentable_type`.
const TYPE_ENDINGS: &[&str] = &["type", "kind", "class", "model", "table", "ct", "contenttype"];
/// The whole names of columns that say which table a key is for, whatever that key is called.
const TYPE_NAMES: &[&str] = &["contenttype", "model", "tablename"];
/// The starts of keys' names that say nothing of their table, as in `object_id`.
const VAGUE_STEMS: &[&str] =
    &["object", "entity", "target", "record", "row", "resource", "subject", "foreign", "ref"];

/// If `key_column` seems to be the key of a generic relation, returns the one of `columns` that
/// says which table it refers to.
pub fn type_column_of<'a>(key_column: &str, columns: &'a [String]) -> Option<&'a String> {
    let key = words_of_name(key_column).concat();
    let stem = KEY_ENDINGS.iter().find_map(|ending| key.strip_suffix(ending)).unwrap_or(&key);
    let others = || columns.iter().filter(|column| !column.eq_ignore_ascii_case(key_column));

    // Django's `target_object_id` goes with `target_content_type_id`.
    let short_stem = stem.strip_suffix("object").unwrap_or(stem);
    let has_same_stem = |column: &&String| {
        let name = without_key_ending(column);
        let ending = name.strip_prefix(stem).or(name.strip_prefix(short_stem));
        !stem.is_empty() && ending.is_some_and(|ending| TYPE_ENDINGS.contains(&ending))
    };
    if let Some(column) = others().find(has_same_stem) {
        return Some(column);
    }
    if !VAGUE_STEMS.iter().any(|vague| stem.ends_with(vague)) {
        return None;
    }
    others().find(|column| {
        let name = without_key_ending(column);
        TYPE_NAMES.iter().any(|type_name| name.ends_with(type_name))
            || TYPE_ENDINGS.contains(&name.as_str())
    })
}

/// Whether `type_column_of` could return `column` for any key. A caller that asks about every column
/// of a wide table need pass only these.
pub fn may_be_type_column(column: &str) -> bool {
    let name = without_key_ending(column);
    TYPE_ENDINGS.iter().chain(TYPE_NAMES).any(|ending| name.ends_with(ending))
}

/// A column's name in lower case, without separators and without a final `id` or `name`.
fn without_key_ending(column: &str) -> String {
    let name = words_of_name(column).concat();
    name.strip_suffix("id").or(name.strip_suffix("name")).unwrap_or(&name).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_type_column_is_found_in_the_usual_spellings_and_in_no_plain_key() {
        for (key, other, is_generic) in [
            ("commentable_id", "commentable_type", true),
            ("OwnerID", "OwnerType", true),
            ("object_id", "content_type_id", true),
            ("object_pk", "content_type_id", true),
            ("target_object_id", "target_content_type_id", true),
            ("target_id", "target_ct_id", true),
            ("res_id", "res_model", true),
            ("foreign_key", "model", true),
            ("row_id", "table_name", true),
            ("entity_id", "type", true),
            ("ticket_id", "type", false),
            ("ticket_id", "content_type", false),
            ("project_id", "kind", false),
            ("order_id", "payment_type", false),
            ("id", "type", false),
        ] {
            let columns = [key.to_owned(), other.to_owned()];
            assert_eq!(type_column_of(key, &columns).is_some(), is_generic, "{key} beside {other}");
            assert!(may_be_type_column(other), "{other}");
        }
    }
}
