//! No bytes from another process panic a decoder, and what passes keeps within the reply budget.
#![no_main]

use shop_sql_ipc::frame;
use shop_sql_ipc::supervision::FrontRequest;
use shop_sql_ipc::supervision::WorkerRequest;
use shop_sql_messages::call::Reply;
use shop_sql_messages::call::Request;

const BUDGET: usize = 256;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match Reply::decode(bytes, BUDGET) {
        Ok(Reply::Answer(answer) | Reply::Provisional { answer, .. }) => {
            assert!(answer.json.len() <= BUDGET && !answer.json.contains(['\n', '\r']));
        }
        Ok(Reply::Failed(failure)) => assert!(failure.fitted(BUDGET).to_json().len() <= BUDGET),
        _ => {}
    }
    let _ = frame::decode::<Request>(bytes);
    let _ = frame::decode_message::<FrontRequest>(bytes);
    let _ = frame::decode_message::<WorkerRequest>(bytes);
});
