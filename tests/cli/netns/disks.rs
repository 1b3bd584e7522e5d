//! Disks that fail and clocks that jump, on the built-in log.

use serde_json::{Value, json};

use crate::support::{STEADY, Sandbox, assert_has, live};

/// Runs `steps` into `run`, and returns what it printed, and the words of every proof.
#[track_caller]
fn run(sandbox: &Sandbox, steps: &[&str], flags: &str, code: i32) -> (String, String) {
    sandbox.write("steps.toml", live(steps, STEADY));
    let ran =
        sandbox.run(&format!("run --hosts netns --scenario steps.toml --out run {flags}"), code);
    let proofs = sandbox.events("run", "proof");
    (
        ran.stdout,
        Vec::from_iter(proofs.iter().map(|it| it["evidence"].as_str().unwrap())).join("\n"),
    )
}

fn repairs(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.events("run", "repair").iter().map(|it| it["summary"].clone()).collect()
}

#[test]
#[ignore = "needs namespaces, /dev/net/tun and /dev/fuse"]
fn a_replica_that_refuses_its_damaged_log_is_emptied_and_catches_up() {
    for (steps, proof) in [
        (
            &["corrupt n2 at 0%", "kill it", "start n2"][..],
            "n2 read the flipped bit, in byte 0 of 0.log",
        ),
        (&["corrupt n2 epochs.json", "stop it", "start n2"], "of epochs.json"),
        (&["chop n2 5", "start n2"], "n2 read what was left of 0.log"),
        // Only the closing steps read it.
        (&["corrupt n2 at 50%"], "n2 read the flipped bit"),
    ] {
        let sandbox = Sandbox::new();
        let (_, proofs) = run(&sandbox, &[&["produce 20"], steps].concat(), "", 0);
        assert_has(&proofs, proof);
        assert_eq!(repairs(&sandbox), ["n2 refused its disk, and was emptied"], "{steps:?}");
        assert!(sandbox.json("run/result.json")["stats"]["faults-by-kind"]["repair"].is_null());
    }
}

#[test]
#[ignore = "needs namespaces, /dev/net/tun and /dev/fuse"]
fn a_replica_whose_calls_fail_stops_and_keeps_its_files() {
    for (fault, proof) in [
        ("disk-full n2", "n2 got ENOSPC from a write"),
        ("io-error n2 write", "n2 got EIO from a write"),
        ("io-error n2 sync", "n2 got EIO from a sync of 0.log"),
    ] {
        let sandbox = Sandbox::new();
        let steps =
            ["produce 3", fault, "try produce", "mend n2", "await repaired within 1m", "produce"];
        assert_has(&run(&sandbox, &steps, "--set fsync=true", 0).1, proof);
        assert_eq!(sandbox.events("run", "node-exit")[0]["blame"], "deliberate");
        assert_eq!(sandbox.events("run", "recover").pop().unwrap()["leo"], 3, "{fault}");
        let result = sandbox.json("run/result.json");
        assert_has(result["repairs"][0]["summary"].as_str().unwrap(), "n2 gave up on its failing");
        assert_eq!(repairs(&sandbox).len(), 1);
    }
}

#[test]
#[ignore = "needs namespaces, /dev/net/tun, /dev/fuse and libfaketime"]
fn a_slow_disk_and_a_wrong_clock_are_proved_and_survived() {
    let sandbox = Sandbox::new();
    let shared = || std::fs::read_dir("/dev/shm").unwrap().map(|it| it.unwrap().file_name());
    let before: Vec<_> = shared().collect();
    let steps = [
        "produce",
        "slow-disk n2 20ms",
        "clock leader -1h",
        "produce 3",
        "sleep 1s",
        "produce",
        "mend all",
    ];
    let (_, proofs) = run(&sandbox, &steps, "", 0);
    assert_has(&proofs, "n2 had a write delayed");
    assert_has(&proofs, "n1 read its clock at -1h");
    assert!(
        shared().all(|name| before.contains(&name) || !name.to_string_lossy().contains("faketime"))
    );
}

#[test]
#[ignore = "needs namespaces, /dev/net/tun, /dev/fuse and libfaketime"]
fn a_node_goes_by_its_shifted_clock_until_it_is_mended() {
    let sandbox = Sandbox::new();
    sandbox.write_build("dated", "echo \"year $(date +%Y)\" >&2", "");
    let restart = ["kill n2", "start n2"];
    let steps = [&["produce", "clock n2 +730d"], &restart[..], &["mend n2"], &restart].concat();
    run(&sandbox, &steps, "--set binary=dated", 0);
    let output = sandbox.read("run/nodes/n2/output.log");
    let years: Vec<u32> =
        output.lines().filter_map(|line| line.strip_prefix("year ")?.parse().ok()).collect();
    assert!(years.len() == 3 && years[1] > years[0] && years[1] > years[2], "{years:?}");
}

#[test]
#[ignore = "needs namespaces, /dev/net/tun and /dev/fuse"]
fn a_fault_that_no_call_meets_proves_nothing_and_excuses_no_crash() {
    let sandbox = Sandbox::new();
    let (said, _) = run(&sandbox, &["produce", "io-error n2 read", "produce"], "", 3);
    assert_has(&said, "none took effect");

    let sandbox = Sandbox::new();
    sandbox.write_build("brittle", "case \"$*\" in *'--name n2'*) mkdir once || exit 1;; esac", "");
    let steps = ["produce", "corrupt n2 at 0%", "kill n2", "try start n2"];
    assert_has(&run(&sandbox, &steps, "--set binary=brittle", 1).0, "node-crash");
    assert!(repairs(&sandbox).is_empty());
}

#[test]
#[ignore = "needs namespaces, /dev/net/tun and /dev/fuse"]
fn the_story_of_a_loss_names_the_file_and_who_read_it() {
    let sandbox = Sandbox::new();
    let steps = ["produce 20", "corrupt n1 at 0%", "kill n1", "start n1"];
    let (said, _) = run(&sandbox, &steps, "--nodes 1", 1);
    for line in [
        "a bit flipped in byte 0 of 0.log on n1",
        "n1 read the flipped bit",
        "n1 refused its disk, and was emptied",
        "A damaged disk took the record from n1",
    ] {
        assert_has(&said, line);
    }
    let fault = &sandbox.events("run", "corrupt")[0];
    assert_eq!([&fault["file"], &fault["byte"]], [&json!("0.log"), &json!(0)]);
    assert_has(&sandbox.read("run/report.html"), "damaged-disk");
}

#[test]
#[ignore = "needs namespaces, /dev/net/tun, /dev/fuse and libfaketime"]
fn random_faults_of_disks_and_clocks_are_survived() {
    let faults = "--faults corrupt,chop,io-error,disk-full,slow-disk,clock,power-off-names";
    let run = format!("run --hosts netns {faults} --time 10s --rate 200 --seed 1 --set fsync=true");
    Sandbox::new().run(&run, 0);
}

#[test]
fn local_hosts_refuse_them() {
    for fault in
        ["corrupt", "chop", "io-error", "disk-full", "slow-disk", "clock", "power-off-names"]
    {
        let ran = Sandbox::new().run(&format!("run --faults {fault}"), 2);
        assert_has(&ran.stderr, &format!("{fault}; use --hosts netns"));
    }
}

/// Runs `steps` on the flawed log in `mode`, and returns what the terminal said.
#[track_caller]
fn sabotaged(sandbox: &Sandbox, mode: &str, steps: &[&str], code: i32) -> String {
    sandbox.write("steps.toml", live(&[&["produce", "await repaired"], steps].concat(), ""));
    let flags = format!("--target target.toml --set mode={mode} --hosts netns");
    sandbox.run(&format!("run {flags} --scenario steps.toml --out run"), code).stdout
}

const DAMAGE: [&str; 4] = ["corrupt n3 state", "kill it", "start n3", "produce"];

#[test]
#[ignore = "needs python3, namespaces, /dev/net/tun and /dev/fuse"]
fn a_node_that_runs_on_and_says_that_its_folder_is_offline_is_repaired_too() {
    for last in ["await repaired within 1m", "produce"] {
        let sandbox = Sandbox::with_fixtures("../sabotage");
        let steps = [&DAMAGE[..], &[last]].concat();
        let said = sabotaged(&sandbox, "follower-refuses-a-damaged-file", &steps, 0);
        assert_has(&said, "repair  n3 refused its disk, and was emptied");
    }
}

#[test]
#[ignore = "needs python3, namespaces, /dev/net/tun and /dev/fuse"]
fn a_node_that_has_not_refused_its_disk_is_not_repaired() {
    for (mode, steps, kind, words) in [
        ("follower-hangs-on-a-damaged-file", &DAMAGE[..], "stuck-replica", "n3's log"),
        (
            "follower-cannot-start-after-a-power-loss",
            &["power-off n3", "try start n3", "produce"],
            "no-recovery",
            "n3 could not start after it lost power",
        ),
    ] {
        let sandbox = Sandbox::with_fixtures("../sabotage");
        assert_has(&sabotaged(&sandbox, mode, steps, 1), words);
        let counts = &sandbox.json("run/result.json")["counts"];
        assert!(counts.as_object().unwrap().keys().eq([kind]), "{counts}");
        assert!(repairs(&sandbox).is_empty());
    }
}
