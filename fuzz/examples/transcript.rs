//! Fuzzes the reader of Jepsen's `history.txt`, which is consulted when the `history.edn` beside it
//! lacks the result of a poll.

#![no_main]

use std::fs;
use std::sync::LazyLock;

use floodmark_checker::History;
use tempfile::TempDir;

const HISTORY: &str = "\
{:type :invoke, :process 0, :f :send, :value [[:send 0 1]]}
{:type :ok, :process 0, :f :send, :value [[:send 0 [0 1]]]}
{:type :invoke, :process 1, :f :poll, :value [[:poll]]}
{:type :ok, :process 1, :f :poll, :value [[:poll]]}
";

static STORE: LazyLock<TempDir> = LazyLock::new(|| {
    let store = TempDir::new().unwrap();
    fs::write(store.path().join("history.edn"), HISTORY).unwrap();
    store
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    fs::write(STORE.path().join("history.txt"), data).unwrap();
    floodmark_fuzz::judge(History::open(STORE.path()));
});
