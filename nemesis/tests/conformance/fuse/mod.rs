//! Tests of the FUSE disk's power losses, through a real mount.

mod model;
mod scribe;

use std::fs;

use floodmark_nemesis::{PowerLoss, State};

use self::model::Model;
use crate::Kind;
use crate::rig::{Rig, until};

/// Each life is a new process on the same mount, so the kernel has every chance to remember.
pub(crate) async fn the_disk_behaves_as_its_model<K: Kind>() {
    let mut lost = 0;
    for seed in 0..4 {
        let rig = Rig::new::<K>().await;
        let mut model = Model::new(seed);
        for life in 0..12 {
            let task = format!("{seed} {life}");
            let program = rig.helper(&rig.a, "fuse::scribe::write", scribe::TASK, &task);
            rig.processes().start(&rig.a, &program).await.unwrap();
            let done = || rig.said(&rig.a, &format!("done {task}"));
            until(|| done() || rig.hosts.state(&rig.a) == State::Down).await;
            assert!(done(), "seed {seed}, life {life}: {:?}", fs::read_to_string(rig.log(&rig.a)));
            rig.processes().kill(&rig.a).await.unwrap();
            if let Some(tear) = model.live(|_, _| {}) {
                lost +=
                    rig.disks().power_off(&rig.a, &[], PowerLoss::Tail(tear as u64)).await.unwrap();
            }
        }
        rig.hosts.shutdown().await;
        scribe::compare(&rig.data(&rig.a), &model);
    }
    assert!(lost > 0);
}

pub(crate) async fn succeed(rig: &Rig, script: &str) {
    let heard = rig.events(&rig.a).len();
    rig.run(&rig.a, &format!("set -ex; cd \"$DATA\"; {script}")).await;
    until(|| rig.events(&rig.a).len() > heard).await;
    let exit = rig.await_exit(&rig.a).await;
    assert_eq!(exit.code, Some(0), "{}", exit.stderr_tail);
}

pub(crate) async fn a_long_listing_survives_removals<K: Kind>() {
    let rig = Rig::new::<K>().await;
    let script = r#"mkdir d; for i in $(seq 600); do : >d/$i; done; [ "$(ls d | wc -l)" = 600 ]"#;
    succeed(&rig, script).await;
    let folder = rig.data(&rig.a).join("d");
    for entry in fs::read_dir(&folder).unwrap() {
        fs::remove_file(entry.unwrap().path()).unwrap();
    }
    fs::remove_dir(folder).unwrap();
}

pub(crate) async fn a_wipe_empties_it_and_the_end_writes_it_out<K: Kind>() {
    let rig = Rig::new::<K>().await;
    succeed(&rig, "mkdir d; echo old >d/f; sync d/f; ln d/f hard; ln -s d soft; cat soft/f").await;
    rig.disks().wipe(&rig.a).await.unwrap();
    let script = r#"[ -z "$(ls -A)" ]; [ ! -e d/f ]; mkdir d; echo new >d/f
        truncate -s 100G sparse; echo end >>sparse; sync sparse; truncate -s 0 sparse"#;
    succeed(&rig, script).await;
    rig.disks().power_off(&rig.a, &[], PowerLoss::Tail(2)).await.unwrap();
    succeed(&rig, r#"[ "$(tail -c 4 sparse)" = end ]; [ "$(du -k sparse | cut -f1)" -lt 99 ]"#)
        .await;

    rig.hosts.shutdown().await;
    let data = rig.data(&rig.a);
    assert!(!fs::read_to_string("/proc/self/mounts").unwrap().contains(data.to_str().unwrap()));
    assert_eq!(fs::read(data.join("d/f")).unwrap(), b"ne");
    assert_eq!(fs::metadata(data.join("sparse")).unwrap().len(), (100 << 30) + 4);
}

pub(crate) async fn a_strict_power_loss_takes_names_or_any_blocks<K: Kind>() {
    let rig = Rig::new::<K>().await;
    succeed(&rig, "echo 1 >kept; sync kept .; echo 2 >new; sync new; mv kept moved").await;
    rig.disks().power_off(&rig.a, &[], PowerLoss::Names).await.unwrap();
    succeed(&rig, r#"[ "$(ls)" = kept ]; [ "$(cat kept)" = 1 ]; yes | head -c 400000 >long"#).await;
    let lost = rig.disks().power_off(&rig.a, &[], PowerLoss::Reordered(1)).await.unwrap();
    assert!((100_000..300_000).contains(&lost), "{lost}");
    rig.hosts.shutdown().await;
    let bytes = fs::read(rig.data(&rig.a).join("long")).unwrap();
    assert!(bytes.windows(2).any(|pair| pair == b"\0y"), "a later block outlived an earlier one");
}
