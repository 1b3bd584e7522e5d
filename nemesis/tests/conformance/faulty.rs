//! Tests of the FUSE disk's faults, as a shell meets them through a real mount.

use std::path::Path;
use std::time::Duration;

use floodmark_nemesis::{Call, Impairment, PowerLoss};

use crate::Kind;
use crate::fuse::succeed;
use crate::rig::{Rig, on_effect, until};

pub(crate) async fn a_flip_reaches_a_file_that_is_open_and_cached<K: Kind>() {
    let rig = Rig::new::<K>().await;
    let (on_effect, told) = on_effect();
    let file = Path::new("f");
    let script = r#"cd "$DATA"; yes | head -c 40000 >f; truncate -s 1M f; sync f; exec 3<f; cat f >/dev/null
        echo cached; until [ -e go ]; do sleep 0.01; done
        head -c 8192 <&3 >/dev/null; echo early; until [ -e on ]; do sleep 0.01; done
        echo "saw $(tr -d 'y\n\0' <&3)""#;
    rig.run(&rig.a, script).await;
    until(|| rig.said(&rig.a, "cached")).await;
    let disk = rig.disks().faulty(&rig.a).unwrap();
    let files = rig.disks().files(&rig.a, &rig.data(&rig.a)).unwrap();
    assert_eq!([0.0, 0.75, 1.0].map(|share| disk.byte_at(file, share).unwrap()), [0, 30000, 39999]);
    assert!(disk.flip(file, 30000, 0, on_effect));
    files.put(Path::new("go"), b"").unwrap();
    until(|| rig.said(&rig.a, "early")).await;
    assert_eq!(told(), "", "another block was read");
    files.put(Path::new("on"), b"").unwrap();
    rig.await_exit(&rig.a).await;
    assert!(rig.said(&rig.a, "saw x"));
    assert_eq!(told(), "read the flipped bit, in byte 30000 of f");

    rig.disks().power_off(&rig.a, &[], PowerLoss::Tail(0)).await.unwrap();
    assert_eq!(disk.flipped(), [file]);
    succeed(&rig, "truncate -s 30000 f; echo x >>f").await;
    assert!(disk.flipped().is_empty());
}

pub(crate) async fn a_chop_takes_synced_data_and_preallocated_zeros<K: Kind>() {
    let rig = Rig::new::<K>().await;
    let (on_effect, told) = on_effect();
    succeed(&rig, "printf abcdef | tee plain all >roomy; truncate -s 1M roomy; : >empty; sync *")
        .await;
    let disk = rig.disks().faulty(&rig.a).unwrap();
    assert_eq!(disk.written(), ["all", "plain", "roomy"].map(Path::new));
    for (file, bytes) in [("plain", 2), ("roomy", 2), ("all", 99)] {
        disk.chop(Path::new(file), bytes, on_effect.clone());
    }
    rig.disks().power_off(&rig.a, &[], PowerLoss::Tail(0)).await.unwrap();
    succeed(&rig, r#"[ "$(cat plain all)" = abcd ]; [ "$(stat -c %s roomy)" = 4 ]"#).await;
    assert_eq!(told(), "read what was left of plain; read what was left of all");
}

pub(crate) async fn calls_fail_until_mended<K: Kind>() {
    let rig = Rig::new::<K>().await;
    for (how, script, met) in [
        (Impairment::Failing(Call::Read), "echo b >>f; cat f && exit 1", "EIO from a read"),
        (Impairment::Failing(Call::Write), "cat f; echo b >>f && exit 1", "EIO from a write"),
        (Impairment::Full, "printf z 1<>f; echo b >>f && exit 1", "ENOSPC from a write"),
        (
            Impairment::Failing(Call::Sync),
            r#"sync f; echo b >>f; sync f && exit 1; sync f; printf 'a\nb\n' | cmp - f"#,
            "EIO from a sync",
        ),
    ] {
        succeed(&rig, "echo a >f; cat f; sync f").await;
        let disk = rig.disks().faulty(&rig.a).unwrap();
        let (on_effect, told) = on_effect();
        disk.impair(how, None, on_effect);
        succeed(&rig, &format!("{script}; true")).await;
        assert!(told().starts_with(&format!("got {met} of f")), "{}", told());
        disk.mend();
    }
    rig.disks().power_off(&rig.a, &[], PowerLoss::Tail(0)).await.unwrap();
    succeed(&rig, r"printf 'a\n\0\0' | cmp - f").await;
}

pub(crate) async fn a_slow_disk_does_not_keep_a_process_alive<K: Kind>() {
    let rig = Rig::new::<K>().await;
    let (on_effect, told) = on_effect();
    succeed(&rig, "true").await;
    let disk = rig.disks().faulty(&rig.a).unwrap();
    disk.impair(Impairment::Slow(Duration::from_secs(3600)), None, on_effect);
    let script = r#"cd "$DATA"; echo a >f; echo written"#;
    rig.run(&rig.a, script).await;
    until(|| told() == "had a write delayed").await;
    rig.processes().kill(&rig.a).await.unwrap();
    assert!(!rig.said(&rig.a, "written"));

    rig.run(&rig.a, script).await;
    until(|| told().contains(';')).await;
    disk.mend();
    until(|| rig.said(&rig.a, "written")).await;
}
