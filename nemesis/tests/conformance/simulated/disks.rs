//! Tests of the power losses and the faults of simulated disks.

use std::path::Path;
use std::time::Duration;

use floodmark_nemesis::{Call, Impairment, PowerLoss};

use crate::Kind;
use crate::rig::{Rig, on_effect, until};

/// Each file of `a`, as `NAME=CONTENT`.
fn files(rig: &Rig) -> String {
    let describe = |entry: std::fs::DirEntry| {
        let content = std::fs::read_to_string(entry.path()).unwrap();
        format!("{}={content}", entry.file_name().display())
    };
    let mut all =
        Vec::from_iter(std::fs::read_dir(rig.data(&rig.a)).unwrap().flatten().map(describe));
    all.sort();
    all.join(" ")
}

pub(crate) async fn a_power_loss_takes_what_was_not_synced<K: Kind>() {
    let replace = "write f old; sync f; sync; write t new; sync t; rename t f";
    for (steps, how, left) in [
        ("write f ab; sync f; write f cd; write g x", PowerLoss::Tail(0), "f=ab g="),
        ("write f ab; sync f; write f cd", PowerLoss::Tail(1), "f=abc"),
        ("write f abc; sync f; map f X sync; map f YZ", PowerLoss::Tail(0), "f=Xbc"),
        (replace, PowerLoss::Tail(0), "f=new"),
        (replace, PowerLoss::Names, "f=old"),
        (&format!("{replace}; sync"), PowerLoss::Names, "f=new"),
        // The last file may get the inode that the first one had.
        (&format!("{replace}; write t x; rename t f"), PowerLoss::Tail(0), "f="),
    ] {
        let rig = Rig::new::<K>().await;
        assert!(rig.lines_of(steps).await.is_empty());
        rig.disks().power_off(&rig.a, &[], how).await.unwrap();
        assert_eq!(files(&rig), left, "{steps}, {how:?}");
    }
}

pub(crate) async fn what_was_put_or_survived_once_survives_again<K: Kind>() {
    let rig = Rig::new::<K>().await;
    let data = rig.disks().files(&rig.a, &rig.data(&rig.a)).unwrap();
    data.put(Path::new("f"), b"put").unwrap();
    for (steps, left) in [("write f -lost", "f=put"), ("write f -a; sync f; write f -b", "f=put-a")]
    {
        rig.lines_of(steps).await;
        rig.disks().power_off(&rig.a, &[], PowerLoss::Names).await.unwrap();
        assert_eq!(files(&rig), left);
    }
    rig.disks().wipe(&rig.a).await.unwrap();
    assert_eq!(files(&rig), "");
}

pub(crate) async fn damage_is_proved_when_it_is_read<K: Kind>() {
    let rig = Rig::new::<K>().await;
    let (on_effect, told) = on_effect();
    rig.lines_of("write f abc; write g abc; write h abc").await;
    let disk = rig.disks().faulty(&rig.a).unwrap();
    assert!(disk.flip(Path::new("f"), 1, 0, on_effect.clone()));
    disk.chop(Path::new("g"), 2, on_effect);

    assert_eq!((rig.lines_of("read h").await, told()), (vec!["read abc".into()], String::new()));
    assert_eq!(rig.lines_of("read f; read g").await, ["read acc", "read a"]);
    assert_eq!(told(), "read the flipped bit, in byte 1 of f; read what was left of g");
}

pub(crate) async fn calls_fail_until_mended<K: Kind>() {
    let rig = Rig::new::<K>().await;
    rig.lines_of("write f a").await;
    let disk = rig.disks().faulty(&rig.a).unwrap();
    for (how, steps, error, met) in [
        (
            Impairment::Failing(Call::Read),
            "write f b; read f",
            "Input/output error",
            "EIO from a read",
        ),
        (Impairment::Failing(Call::Write), "write f b", "Input/output error", "EIO from a write"),
        (
            Impairment::Failing(Call::Sync),
            "write f b; sync f",
            "Input/output error",
            "EIO from a sync",
        ),
        (Impairment::Full, "write f b", "No space left on device", "ENOSPC from a write"),
    ] {
        let (on_effect, told) = on_effect();
        disk.impair(how, None, on_effect);
        assert_eq!(rig.lines_of(steps).await, [format!("failed: {error}")]);
        assert_eq!(told(), format!("got {met} of f"));
        disk.mend();
        assert!(rig.lines_of(steps).await.iter().all(|line| !line.starts_with("failed")));
    }
}

pub(crate) async fn a_slow_disk_holds_a_write_up_until_mended<K: Kind>() {
    let rig = Rig::new::<K>().await;
    let (on_effect, told) = on_effect();
    rig.lines_of("write f a").await;
    let disk = rig.disks().faulty(&rig.a).unwrap();
    disk.impair(Impairment::Slow(Duration::from_secs(3600)), None, on_effect);
    rig.start_java("write f b; say written").await;
    until(|| told() == "had a write delayed").await;
    tokio::time::sleep(Duration::from_secs(9)).await;
    assert!(!rig.said(&rig.a, "written"));
    disk.mend();
    rig.hear(&rig.a, "written").await;
    assert_eq!(files(&rig), "f=ab");
}
