//! Fuzzes the reader of histories in Jepsen's EDN, and the checker behind it. The first event is
//! fixed, since it decides which parser reads the rest.

#![no_main]

use std::io::Read;

use floodmark_checker::History;

const FIRST: &[u8] = b"{:type :invoke, :process 0, :f :send, :value [[:send 0 1]]}\n";

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    floodmark_fuzz::judge(History::read(FIRST.chain(data)));
});
