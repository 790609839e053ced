use super::*;
use crate::supervision::FrontReply;

#[test]
fn both_encoders_round_trip() {
    let reply = FrontReply::NotStarted { errno: 257 };
    assert_eq!(encode_small(&reply, &mut [0; 32]), encode(&reply));
    assert_eq!(read::<FrontReply>(&encode(&reply)[..], 100).unwrap(), reply);
}

#[test]
fn long_frames_and_leftover_bytes_are_refused() {
    assert!(body_length(101u32.to_le_bytes(), 100).is_err());
    assert!(body_length([0xff; 4], usize::MAX).is_err());
    let mut body = encode(&FrontReply::Started).split_off(HEADER_BYTES);
    body.push(0);
    assert!(decode::<FrontReply>(&body).is_err());
}
