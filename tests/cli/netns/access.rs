//! A user who is not root, on a machine that the test arranges in a mount namespace of its own.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::process::{Command, Stdio};

use crate::support::{Ran, Running, Sandbox, assert_has, live};

const NOBODY: u32 = 65534;

/// Covers the two devices with copies that are open to all, and brings the binary within reach.
const ARRANGE: &str = r#"mkdir own; mount -t tmpfs tmpfs own
    mknod -m 666 own/tun c 10 200; mount --bind own/tun /dev/net/tun
    mknod -m 666 own/fuse c 10 229; mount --bind own/fuse /dev/fuse
    touch own/floodmark; mount --bind "$1" own/floodmark"#;

/// Runs a power loss as nobody. Root does `change` first, and `wrapper` goes before the command.
fn run(sandbox: &Sandbox, change: &str, wrapper: &str) -> Running {
    sandbox.write("dark.toml", live(&["produce 3", "power-off all"], ""));
    chown(sandbox.path(""), Some(NOBODY), Some(NOBODY)).expect("this test needs root");
    let script = format!(
        "{ARRANGE}\n{change}\nexec setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups \
         {wrapper} own/floodmark run --hosts netns --scenario dark.toml --set fsync=true --out run"
    );
    let mut command = Command::new("unshare");
    command.args(["--mount", "--propagation", "private", "sh", "-ec", &script, "sh"]);
    command.arg(env!("CARGO_BIN_EXE_floodmark")).current_dir(sandbox.path(""));
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.into()
}

fn refusal(change: &str, wrapper: &str) -> Ran {
    let sandbox = Sandbox::new();
    let ran = run(&sandbox, change, wrapper).exits(4);
    assert!(!sandbox.path("run").exists());
    ran
}

#[test]
#[ignore = "needs root, to play another user, and unprivileged user namespaces"]
fn open_devices_are_all_that_a_user_needs() {
    let sandbox = Sandbox::new();
    run(&sandbox, "", "").exits(0);
    let file = fs::read_dir(sandbox.path("run/nodes/n1/data")).unwrap().next().unwrap().unwrap();
    assert_eq!(file.metadata().unwrap().uid(), NOBODY);
}

#[test]
#[ignore = "needs root, to play another user"]
fn what_is_missing_is_named_before_any_folder_is_made() {
    for (change, device, why) in [
        ("chmod 600 own/tun", "/dev/net/tun", "Permission denied"),
        ("chmod 600 own/fuse", "/dev/fuse", "Permission denied"),
        ("mount -t tmpfs tmpfs /dev/net", "/dev/net/tun", "No such file"),
    ] {
        let ran = refusal(change, "");
        assert_has(&ran.stderr, device);
        assert_has(&ran.stderr, why);
    }
    // A user who has no id in their own user namespace may not make another.
    assert_has(&refusal("", "unshare --user").stderr, "Run floodmark as root");
}
