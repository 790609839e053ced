use crate::support::*;

const POLICY: &str = r#"
    access.tools = ["list_tables"]
    [queries.echo]
    description = "Its arguments"
    sql = "SELECT :text, :whole, :real, :flag, typeof(:real) FROM orders"
    params.text = { type = "string" }
    params.whole = { type = "integer", default = 1 }
    params.real = { type = "number", default = 2 }
    params.flag = { type = "boolean", default = false }"#;

#[test]
fn arguments_are_typed_bound_and_paged() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve(POLICY);
    let page = server.ok("echo", json!({ "text": "'; --", "whole": null, "limit": "1" }));
    assert_eq!(
        (&page["rows"], &page["totalRows"]),
        (&json!([["'; --", 1, 2.0, 0, "real"]]), &json!(750))
    );
    let given = json!({ "text": "", "whole": "9007199254740993", "real": "0.5", "flag": "true", "offset": 749 });
    assert_eq!(server.ok("echo", given)["rows"], json!([["", "9007199254740993", 0.5, 1, "real"]]));
    for (arguments, part) in [
        (json!({}), "text is required"),
        (json!({ "text": "", "whole": 1.5 }), "whole must be"),
        (json!({ "text": "", "flagg": true }), "Did you mean flag?"),
    ] {
        let error = &server.call("echo", arguments)["error"];
        assert_eq!(error["code"], "INVALID_ARGUMENT");
        assert_has(&error["message"], part);
    }
}

#[test]
fn a_tool_that_is_left_out_can_be_neither_listed_nor_called() {
    let scratch = Scratch::shop();
    let mut server = Server::without_handshake(&mut scratch.command(POLICY));
    assert!(!server.handshake().to_string().contains("get_database_schema"));
    let tools = &server.request("tools/list", json!({}))["result"]["tools"];
    assert_eq!(
        (pluck(tools, "name"), &tools[1]["inputSchema"]["required"]),
        (json!(["list_tables", "echo"]), &json!(["text"]))
    );
    let id = server.start_query("SELECT 1");
    assert_has(&server.reply(id)["error"]["message"], "Unknown tool");
    let ran = scratch.run(POLICY, &["query", "SELECT 1"]);
    assert_eq!((ran.status, ran.stdout.as_str()), (1, ""));
}
