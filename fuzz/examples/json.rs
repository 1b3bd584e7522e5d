//! Fuzzes the readers of JSON histories, and the checker behind them. Each input is read after a
//! fixed line of Kafka's verifiable producer, after a fixed floodmark event, and as a whole file.

#![no_main]

use std::io::Read;

use floodmark_checker::History;

const FIRST: &[u8] = br#"{"type":"invoke","process":0,"f":"send","value":[["send",0,1]]}
"#;

const VERIFIABLE: &[u8] =
    br#"{"name":"producer_send_success","topic":"t","partition":0,"offset":0,"value":"0"}
"#;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    floodmark_fuzz::judge(History::read(VERIFIABLE.chain(data)));
    floodmark_fuzz::judge(History::read(FIRST.chain(data)));
    floodmark_fuzz::judge(History::read(data));
});
