//! Tests of power losses and wipes on a plain data folder.

use floodmark_nemesis::PowerLoss;
use std::fs;

use floodmark_nemesis::HostError;

use crate::Kind;
use crate::rig::Rig;

pub(crate) async fn power_loss_only_shortens<K: Kind>() {
    let rig = Rig::new::<K>().await;
    rig.run(&rig.a, r#"cd "$DATA"; mkdir p; printf 0123456789 >p/long; printf ab >short"#).await;
    rig.await_exit(&rig.a).await;

    let lengths = [("p/long".into(), 4), ("short".into(), 9), ("missing".into(), 0)];
    assert_eq!(rig.disks().power_off(&rig.a, &lengths, PowerLoss::Tail(0)).await.unwrap(), 6);
    assert_eq!(fs::read(rig.data(&rig.a).join("p/long")).unwrap(), b"0123");
    assert_eq!(fs::read(rig.data(&rig.a).join("short")).unwrap(), b"ab");
}

pub(crate) async fn disk_faults_stay_inside_the_data_folder<K: Kind>() {
    let rig = Rig::new::<K>().await;
    let script = r#"cd "$DATA"; mkdir p; printf in >p/in; printf out >../out; ln -s .. link"#;
    rig.run(&rig.a, script).await;
    rig.await_exit(&rig.a).await;
    let data = rig.data(&rig.a);
    let outside = data.with_file_name("out");

    for name in ["../out".into(), "link/out".into(), outside.clone()] {
        let result = rig
            .disks()
            .power_off(&rig.a, &[("p/in".into(), 0), (name, 0)], PowerLoss::Tail(0))
            .await;
        assert!(matches!(result, Err(HostError::OutsideData { .. })), "{result:?}");
    }
    assert_eq!(fs::read(data.join("p/in")).unwrap(), b"in");

    rig.disks().wipe(&rig.a).await.unwrap();
    assert_eq!(fs::read_dir(&data).unwrap().count(), 0);
    assert_eq!(fs::read(outside).unwrap(), b"out");
}
