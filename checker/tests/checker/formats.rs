//! Tests that histories are read and converted as tools write them and as people save them.

use std::fs;
use std::io::{self, Read, Write};

use floodmark_checker::{History, Key, Kind, Options, Outcome, Verdict, check};
use floodmark_history::{Format, Input, convert};

const JSON: &str = r#"{"type":"invoke","process":0,"f":"send","value":[["send",0,"é😀"]]}
{"type":"ok","process":0,"f":"send","value":[["send",0,[7,"é😀"]]]}
{"type":"invoke","process":0,"f":"send","value":[["send","0",[1,2]]]}
{"type":"info","process":0,"f":"send","value":[["send","0",[1,2]]],"error":[-1.5e3,null]}
{"type":"invoke","process":1,"f":"poll","value":[["poll"]]}
{"type":"ok","process":1,"f":"poll","value":[["poll",{"0":[[8,[1,2]]]}]]}
"#;

const EDN: &str = r##"; A comment.
[#jepsen.history.Op{:type :invoke, :process 0, :f :send, :value ([:send 0 "é😀"])}
 {:type :ok :process 0 :f :send
  :value #any/tag [[:send 0N [7 "\u00e9\ud83d\ude00"]]] #_ :dropped}
 #_ {:dropped event}
 {:type :invoke, :process 0, :f :send, :value [[:send "0" [1 2]]]}
 {:type :info, :process 0, :f :send, :value [[:send "0" (1 2)]],
  :error #error {:cause "a \"}\"
line", :data #{\} \a 1/2 1.5M ##NaN #"\d+" #object[a.B 0x1f "c"] ^:meta sym #:ns{:a -1}}}}
 {:type :invoke, :process 1, :f :poll, :value [[:poll]]} ; Another.
 {:type :ok, :process 1, :f :poll, :value [[:poll {0 [[8 [1 2]]]}]]}]
"##;

fn judge(bytes: impl AsRef<[u8]>) -> Outcome {
    check(&History::read(bytes.as_ref()).unwrap(), &Options::default())
}

#[track_caller]
fn refusal(text: impl AsRef<[u8]>) -> String {
    let error = History::read(text.as_ref()).unwrap_err();
    assert!(error.is_bad_input());
    error.to_string()
}

#[test]
fn every_way_of_saving_gives_the_same_outcome() {
    // Each syntax spells its one error in its own way.
    let judge = |text: &[u8]| {
        let mut outcome = judge(text);
        assert!(std::mem::take(&mut outcome.stats.errors).into_values().eq([1]));
        outcome
    };
    let clean = judge(JSON.as_bytes());
    assert_eq!(clean.counts, [(Kind::LostWrite, 1)].into());
    assert_eq!(clean.anomalies[0].value.as_ref().unwrap().to_string(), r#""é😀""#);

    let events: Vec<serde_json::Value> = JSON.lines().map(|line| line.parse().unwrap()).collect();
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(EDN.as_bytes()).unwrap();
    let forms: [Vec<u8>; 11] = [
        EDN.into(),
        JSON.trim_end().into(),
        JSON.replace('\n', "\r\n\r\n").into(),
        format!("\u{feff}{JSON}").into(),
        serde_json::to_vec(&events).unwrap(),
        serde_json::to_vec_pretty(&events).unwrap(),
        events.iter().flat_map(|event| format!("{event:#}\n").into_bytes()).collect(),
        utf16(&format!("\u{feff}{JSON}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{EDN}"), u16::to_be_bytes),
        utf16(&format!("\u{feff};{}\n{EDN}", "é😀".repeat(100_000)), u16::to_le_bytes),
        gzip.finish().unwrap(),
    ];
    for (number, form) in forms.iter().enumerate() {
        assert_eq!(judge(form), clean, "form {number}");
    }
    for unmarked in [utf16(JSON, u16::to_le_bytes), utf16(EDN, u16::to_be_bytes)] {
        assert!(refusal(unmarked).contains("UTF-16 without a byte-order mark"));
    }
    let latin1 = [&b"\xef\xbb\xbf"[..], br#"{"type":"info","process":"x","f":""#, b"\xe9\"}\n"];
    assert!(refusal(latin1.concat()).starts_with("line 1: bad JSON"));
}

#[test]
fn an_event_may_straddle_the_window_at_any_byte() {
    for text in [JSON, EDN] {
        let clean = judge(text);
        for cut in 0..text.len() {
            // One long comment or string is much quicker to pass over than as many blanks.
            let (open, close) = match text {
                JSON => (r#"{"type":"info","process":"x","f":"x","x":""#, "\"}\n"),
                _ => (";", "\n"),
            };
            let filler = "x".repeat((256 << 10) - cut - open.len() - close.len());
            let outcome = judge([open, &filler, close, text].concat());
            assert_eq!((outcome.counts, outcome.warnings), (clean.counts.clone(), vec![]), "{cut}");
        }
    }
}

#[test]
fn a_history_may_be_cut_off_at_any_byte() {
    for text in [JSON, EDN] {
        for cut in 0..text.len() {
            let history = History::read(&text.as_bytes()[..cut]);
            assert!(history.is_ok(), "{cut}: {history:?}");
        }
    }
    let outcome = judge(&JSON[..JSON.len() - 9]);
    assert_eq!(outcome.warnings, ["the last event, on line 6, is cut off and was left out"]);
    assert_eq!((outcome.verdict, outcome.stats.events), (Verdict::Unknown, 5));
}

#[test]
fn damage_is_refused_with_its_line_and_cause() {
    let second_line = |from: &str, to: &str| refusal(JSON.replacen(from, to, 1));
    assert_eq!(
        second_line("[7,", "[-7,"),
        "line 2: expected an offset: a whole number from 0, or null, found -7"
    );
    assert_eq!(second_line("[7,", "[7 "), "line 2: bad JSON: expected `,` or `]`");
    assert_eq!(second_line(r#""type":"ok","#, ""), "line 2: the event has no `type`");
    assert_eq!(
        second_line(r#""ok","process":0"#, r#""ok","process":5"#),
        "line 2: process 5 completes a call that it never began"
    );
    assert!(second_line(r#""ok""#, r#""invoke""#).contains("line 2: process 0 begins a call"));
    assert!(second_line(r#""process":0"#, r#""process":"0""#).contains("an integer"));
    assert!(second_line("]]]}\n", "]]]\n").starts_with("line 2: bad JSON"));
    assert!(refusal("Notes\n").starts_with("line 1: expected an event"));
    assert!(refusal(format!("{}{{", "\n".repeat(300_000)) + ":a}").starts_with("line 300001:"));
}

#[test]
fn an_unclosed_event_is_not_taken_for_a_cut_off_one() {
    let event = "{:type :info, :process :nemesis, :f :kill, :value [}\n";
    let text = [event.replace('[', "1"), event.replace('}', ""), event.replace('[', "1")].concat();
    assert_eq!(refusal(text), "line 2: this event is never closed");
}

#[test]
fn nesting_and_size_have_limits() {
    for start in ["{:a ", "{\"a\":"] {
        let message = refusal([start, &"[".repeat(10_000), &"]".repeat(10_000), "}"].concat());
        assert!(message.contains("nest") || message.contains("recursion limit"), "{message}");
    }
    for prefix in ["#a ", "#_", "^"] {
        assert!(refusal(["{:a ", &prefix.repeat(10_000), "1}"].concat()).contains("nest"));
    }
    let endless = History::read(b"{:a \"".chain(io::repeat(b'x'))).unwrap_err();
    assert_eq!(endless.to_string(), "line 1: this event is not closed within 64 MiB");
}

#[test]
fn a_value_of_too_many_parts_is_refused() {
    let value = vec!["0"; 1_000_001].join(",");
    let send =
        format!(r#"{{"type":"invoke","process":0,"f":"send","value":[["send",0,[{value}]]]}}"#);
    assert_eq!(refusal(send), "line 1: a record's value has over 1000000 parts");
}

#[test]
fn neighbouring_doubles_stay_apart_and_keep_their_digits() {
    let first = "0.14960783157332957";
    let second = "0.14960783157332955";
    let history = JSON.replace(r#""é😀""#, first).replace("[1,2]", second);
    let mut copy = Vec::new();
    let format = Format::of("a.edn".as_ref()).unwrap();
    convert(Input::Stream(&mut history.as_bytes()), &mut copy, format).unwrap();
    for outcome in [judge(history), judge(copy)] {
        assert_eq!(outcome.counts, [(Kind::LostWrite, 1)].into());
        assert_eq!(serde_json::to_string(&outcome.anomalies[0].value).unwrap(), first);
    }
}

#[test]
fn the_events_that_a_verdict_rests_on_must_be_whole() {
    let observer = |f: &str, value: &str| {
        format!(r#"{{"type":"info","process":"observer","node":"n1","f":"{f}","value":{value}}}"#)
    };
    assert!(refusal(observer("replica-log", r#"{"key":0}"#)).contains("bad `replica-log` event"));
    assert!(refusal(observer("run-start", r#"{"format":2}"#)).contains("use a newer one"));
    assert_eq!(judge(observer("weather", "1")).stats.events, 1);
}

#[test]
fn a_failing_device_is_not_bad_input() {
    /// A reader whose device always fails.
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("the disk is gone"))
        }
    }
    assert!(!History::read(Broken).unwrap_err().is_bad_input());
}

#[test]
fn a_store_folder_gives_back_lost_poll_results() {
    let folder = tempfile::tempdir().unwrap();
    let open = || History::open(folder.path()).map(|history| check(&history, &Options::default()));
    assert!(open().unwrap_err().to_string().contains("no history.jsonl or history.edn"));

    let edn = "{:type :invoke, :process 0, :f :send, :value [[:send 0 1]]}
               {:type :info, :process 0, :f :send, :value [[:send 0 1]]}
               {:type :invoke, :process 1, :f :poll, :value [[:poll]]}
               {:type :ok, :process 1, :f :poll, :value [[:poll]]}";
    fs::write(folder.path().join("history.edn"), edn).unwrap();
    assert_eq!(open().unwrap().verdict, Verdict::Unknown);

    let txt = "0\t:invoke\t:send\t[[:send 0 1]]\n0\t:info\t:send\t[[:send 0 1]]\tan error\n\
               \tat a.B\n\
               1\t:invoke\t:poll\t[[:poll]]\n1\t:ok\t:poll\t[[:poll {\"0\" [[0 1]]}]]\n";
    let path = folder.path().join("history.txt");
    fs::write(&path, txt).unwrap();
    let outcome = open().unwrap();
    assert_eq!(outcome.verdict, Verdict::Valid);
    assert!(outcome.warnings[0].contains("taken from history.txt"));

    fs::write(&path, txt.replace("1\t:ok", "2\t:ok")).unwrap();
    let error = open().unwrap_err();
    assert_eq!((error.path(), error.line()), (Some(&*path), Some(5)));
}

#[test]
fn only_the_plain_spelling_of_an_integer_is_that_key() {
    assert_eq!(Key::from("7"), Key::from(7));
    for spelling in ["07", "+7", "-0", "7.0"] {
        assert_eq!(Key::from(spelling).to_string(), spelling);
    }
}

#[test]
fn numbers_beyond_64_bits_are_refused_and_the_rest_are_exact() {
    let json = |key: &str, value: &str| {
        format!(r#"{{"type":"invoke","process":0,"f":"send","value":[["send",{key},{value}]]}}"#)
    };
    let edn = |key: &str, value: &str| {
        format!("{{:type :invoke :process 0 :f :send :value [[:send {key} {value}]]}}")
    };
    for event in [json, edn] {
        for huge in ["18446744073709551616", "-9223372036854775809"] {
            for text in [event("0", huge), event("0", &format!("[[{huge}]]")), event(huge, "0")] {
                assert!(refusal(&text).ends_with("write larger ones as strings"), "{text}");
            }
        }
    }
    let text = JSON.replacen(r#""é😀""#, "18446744073709551615", 2);
    let outcome = judge(text.replace("[1,2]", "18446744073709551614"));
    assert_eq!(outcome.counts, [(Kind::LostWrite, 1)].into());
    assert_eq!(outcome.anomalies[0].value.as_ref().unwrap().to_string(), "18446744073709551615");
}

fn converted(bytes: impl AsRef<[u8]>, name: &str) -> Vec<u8> {
    let mut output = Vec::new();
    let format = Format::of(name.as_ref()).unwrap();
    convert(Input::Stream(&mut bytes.as_ref()), &mut output, format).unwrap();
    output
}

#[test]
fn a_converted_history_has_the_same_outcome() {
    let values = [
        "nil true 1 1.0 1/2 \"1\" \"a\\\"\\\\\\n\\u0001{\" :a/b 18446744073709551615",
        "[] {} [1] [[1]] #{3 2 1} {:a 1} {\"a b\" nil} {1 {:b [2]}}",
    ];
    let mut shapes = String::new();
    for (process, values) in values.iter().enumerate() {
        for value in [format!("[{values}]"), format!("{{:all ({values})}}"), "1.5".to_owned()] {
            for (phase, payload) in [("invoke", value.clone()), ("ok", format!("[0 {value}]"))] {
                shapes += &format!(
                    "{{:type :{phase} :process {process} :f :send :value [[:send :k {payload}]]}}\n"
                );
            }
        }
    }
    assert!(judge(&shapes).counts.contains_key(&Kind::InconsistentOffsets));
    for text in [JSON, EDN, &shapes] {
        let mut copy = text.as_bytes().to_vec();
        for name in ["a.edn", "a.jsonl", "a.edn.gz", "a.jsonl.gz"] {
            copy = converted(copy, name);
            assert_eq!(judge(&copy), judge(text), "{name}");
        }
    }
}

#[test]
fn converted_edn_has_the_forms_that_jepsen_matches_on() {
    let json = r#"{"index":9,"type":"invoke","process":0,"f":"assign","value":["0","a"],"seek-to-beginning?":true}
{"time":5,"type":"invoke","process":1,"f":"txn","value":[["send","0","x"],["poll",null]]}
{"type":"info","process":1,"f":"txn","error":"timed out","odd name":1}
{"type":"invoke","process":2,"f":"poll","value":[["poll"]]}
{"type":"ok","process":2,"f":"poll","value":[["poll",{"0":[[1,"x"]],"a":[]}]],"rebalance-log":[{"type":"assigned","keys":["0"]}]}
{"type":"info","process":"nemesis","f":"kill","value":{"nodes":["n1"]}}
"#;
    let edn = r#"{:index 0, :time 0, :type :invoke, :process 0, :f :assign, :value [0 "a"], :seek-to-beginning? true}
{:index 1, :time 5, :type :invoke, :process 1, :f :txn, :value [[:send 0 "x"] [:poll]]}
{:index 2, :time 5, :type :info, :process 1, :f :txn, :value [[:send 0 "x"] [:poll]], :error "timed out", "odd name" 1}
{:index 3, :time 5, :type :invoke, :process 2, :f :poll, :value [[:poll]]}
{:index 4, :time 5, :type :ok, :process 2, :f :poll, :value [[:poll {0 [[1 "x"]], "a" []}]], :rebalance-log [{:type :assigned, :keys [0]}]}
{:index 5, :time 5, :type :info, :process :nemesis, :f :kill, :value {:nodes ["n1"]}}
{:index 6, :time 5, :type :info, :process 0, :f :assign, :value [0 "a"]}
"#;
    assert_eq!(String::from_utf8(converted(json, "a.edn")).unwrap(), edn);
}
