//! What kind of value each SQL function gives.

const TEXT: &str = "casefold char concat concat_ws convert_tz date datetime email_domain format group_concat hex json json_array \
    json_group_array json_group_object json_insert json_object json_patch json_pretty json_quote json_remove json_replace json_set \
    json_type lower ltrim printf pseudonym quote redact regexp_extract regexp_replace replace rtrim soundex split_part strftime \
    string_agg strptime substr substring time timediff trim typeof unaccent unistr upper";
const INTEGER: &str = "count glob instr json_array_length json_valid length levenshtein like octet_length random sign unicode";
const REAL: &str = "avg avg_once cos degrees exp julianday ln log log10 log2 mod percentile percentile_cont pi pow power radians \
    round sin sqrt stddev total variance";
const NUMERIC: &str = "median sum_once unixepoch";

/// As a column's declared type. Empty for a function whose type depends on its arguments, or is not known.
pub fn type_of(function: &str) -> &'static str {
    let kinds = [(TEXT, "TEXT"), (INTEGER, "INTEGER"), (REAL, "REAL"), (NUMERIC, "NUMERIC")];
    let has_it = |names: &str| names.split_whitespace().any(|name| name == function);
    kinds.into_iter().find(|(names, _)| has_it(names)).map_or("", |(_, kind)| kind)
}
