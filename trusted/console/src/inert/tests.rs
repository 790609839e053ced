use super::*;

#[test]
fn active_characters_are_escaped_and_json_keeps_its_value() {
    let text = "a\n\u{1b}[2J\u{9b}\u{202e}ж\u{e0041}👩‍👧";
    assert_eq!(inert(text), r"a\n\u{1b}[2J\u{9b}\u{202e}ж\u{e0041}👩‍👧");
    let json = inert_json(&serde_json::to_string(text).unwrap());
    assert!(!json.chars().any(affects_display) && !invisible::is_in(&json));
    assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
}
