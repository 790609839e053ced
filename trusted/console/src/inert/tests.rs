use super::*;

#[test]
fn active_characters_are_escaped_and_json_keeps_its_value() {
    let text = "a\n\u{1b}[2J\u{9b}\u{202e}ж\u{e0041}👩‍👧";
    assert_eq!(escape_for_terminal(text), r"a\n\u{1b}[2J\u{9b}\u{202e}ж\u{e0041}👩‍👧");
    let json = escape_json_for_terminal(&serde_json::to_string(text).unwrap());
    assert!(!json.chars().any(affects_display) && !invisible::has_invisible_characters(&json));
    assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
}
