//! No bytes from another process panic a decoder, and what passes keeps within the reply budget.
#![no_main]

use shop_sql_ipc::frame;
use shop_sql_ipc::supervision::FrontRequest;
use shop_sql_ipc::supervision::WorkerRequest;
use shop_sql_messages::call::CallReply;
use shop_sql_messages::call::CallRequest;

const BUDGET: usize = 256;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match CallReply::decode(bytes, BUDGET) {
        Ok(CallReply::Answer(answer) | CallReply::Provisional { answer, .. }) => {
            assert!(answer.json.len() <= BUDGET && !answer.json.contains(['\n', '\r']));
        }
        Ok(CallReply::Failed(failure)) => {
            assert!(failure.escaped_and_truncated(BUDGET).to_json().len() <= BUDGET)
        }
        _ => {}
    }
    let _ = frame::decode_frame_body::<CallRequest>(bytes);
    let _ = frame::decode_whole_frame::<FrontRequest>(bytes);
    let _ = frame::decode_whole_frame::<WorkerRequest>(bytes);
});
