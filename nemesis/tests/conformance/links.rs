//! Tests of cuts, delays and healings of links.

use std::time::Duration;

use floodmark_nemesis::{Healing, Host, Rule};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep, timeout};

use crate::rig::{FOREVER, Rig, link, until};
use crate::{Kind, packets};

pub(crate) async fn nothing_crosses_a_partition<K: Kind>() {
    let rig = Rig::serving::<K>().await;
    let mut open = rig.dial().await;
    open.echo("before").await;
    assert_eq!(rig.links().affected(&rig.up), 0);

    rig.partition();
    let mut new = rig.dial_across_cut().await;
    rig.send_held(&mut open, "on open").await;
    if let Some(new) = &mut new {
        rig.send_held(new, "on new").await;
        new.expect_silence().await;
    }
    open.expect_silence().await;
    rig.dial_at(rig.hosts.direct_address(&rig.a).unwrap()).await.echo("direct").await;
    rig.hear(&rig.a, "got direct").await;
    assert!(!rig.said(&rig.a, "got on open") && !rig.said(&rig.a, "got on new"));

    rig.links().heal(Healing::Deliver);
    open.expect("on open").await;
    if let Some(new) = &mut new {
        new.expect("on new").await;
    }
}

pub(crate) async fn a_one_way_cut_passes_the_other_way<K: Kind>() {
    if K::PACKETS && !K::SIMULATED {
        // Without its acknowledgements TCP stalls both ways.
        return packets::a_one_way_cut_passes_the_other_way::<K>().await;
    }
    let rig = Rig::serving::<K>().await;
    let mut open = rig.dial().await;
    open.echo("before").await;

    rig.links().set_rule(&rig.down, Rule::Cut);
    let new = rig.dial_across_cut().await.map(|client| (client, "on new"));
    let mut clients = Vec::from_iter([(open, "on open")].into_iter().chain(new));
    for (client, line) in &mut clients {
        let before = rig.links().affected(&rig.down);
        client.send(line).await;
        rig.hear(&rig.a, &format!("got {line}")).await;
        until(|| rig.links().affected(&rig.down) > before).await;
        client.expect_silence().await;
    }
    assert_eq!(rig.links().affected(&rig.up), 0);

    rig.links().set_rule(&rig.up, Rule::Cut);
    rig.links().set_rule(&rig.down, Rule::Open);
    for (client, line) in &mut clients {
        client.expect(line).await;
    }
}

pub(crate) async fn a_cut_between_nodes_spares_the_clients<K: Kind>() {
    let rig = Rig::serving::<K>().await;
    let hosts = &rig.hosts;
    let a = &rig.a;
    let b = &rig.b;
    rig.serve(b).await;
    hosts.links().unwrap().set_rule(&link(a, b), Rule::Cut);

    rig.dial().await.echo(&format!("tell {} from a", hosts.address(a, b))).await;
    until(|| hosts.links().unwrap().affected(&link(a, b)) > 0).await;
    let mut to_b = rig.dial_at(hosts.address(&Host::clients(), b)).await;
    // With packets, the cut would stop the answer to a dial from `b`.
    let verb = if K::PACKETS { "post" } else { "tell" };
    to_b.echo(&format!("{verb} {} from b", hosts.address(b, a))).await;
    if !K::SIMULATED {
        rig.hear(a, "got from b").await;
    }
    assert!(!rig.said(b, "got from a"));

    hosts.links().unwrap().heal(Healing::Deliver);
    rig.hear(b, "got from a").await;
}

pub(crate) async fn a_cut_hides_a_death<K: Kind>() {
    let rig = Rig::serving::<K>().await;
    let mut open = rig.dial().await;
    open.echo("before").await;

    rig.links().set_rule(&rig.down, Rule::Cut);
    rig.processes().kill(&rig.a).await.unwrap();
    let mut clients = Vec::from_iter(rig.dial_across_cut().await.into_iter().chain([open]));
    // A write to a dead socket fails only from the second on.
    for _ in 0..3 {
        for client in &mut clients {
            client.send("anyone?").await;
            client.expect_silence().await;
        }
    }

    rig.links().heal(Healing::Deliver);
    for client in &mut clients {
        assert_eq!(client.receive().await, None);
    }
}

pub(crate) async fn a_dead_host_fails_dials_until_restarted<K: Kind>() {
    let rig = Rig::serving::<K>().await;
    let address = rig.hosts.address(&Host::clients(), &rig.a);
    rig.processes().kill(&rig.a).await.unwrap();
    if let Ok(mut stream) = rig.hosts.connect(&address.to_string()).await {
        assert!(stream.read(&mut [0]).await.is_err());
    }
    rig.serve(&rig.a).await;
    rig.dial_at(address).await.echo("back").await;
}

pub(crate) async fn a_reset_hits_only_connections_that_held_bytes<K: Kind>() {
    let rig = Rig::serving::<K>().await;
    let mut idle = rig.dial().await;
    let mut busy = rig.dial().await;
    idle.echo("idle").await;
    busy.echo("busy").await;

    rig.partition();
    let new = rig.dial_across_cut().await;
    rig.send_held(&mut busy, "doomed").await;
    let Some(mut new) = new else {
        // A link that drops packets holds no bytes, so it resets nothing, and TCP sends them again.
        rig.links().heal(Healing::Reset);
        busy.expect("doomed").await;
        return idle.echo("spared").await;
    };
    rig.send_held(&mut new, "doomed").await;
    rig.links().heal(Healing::Reset);

    assert!(busy.0.read(&mut [0]).await.is_err());
    assert!(new.0.read(&mut [0]).await.is_err());
    idle.echo("spared").await;
    rig.hear(&rig.a, "got spared").await;
    assert!(!rig.said(&rig.a, "got doomed"));
}

pub(crate) async fn a_delay_is_pipelined_and_ordered<K: Kind>() {
    const DELAY: Duration = Duration::from_millis(400);
    if K::PACKETS && !K::SIMULATED {
        // TCP's own window would hide what the link does.
        return packets::a_delay_is_pipelined_and_ordered::<K>(DELAY).await;
    }
    let rig = Rig::serving::<K>().await;
    let mut client = rig.dial().await;
    rig.links().set_rule(&rig.up, Rule::Delay(DELAY));

    // Each line is a separate piece, and one delay after another would outlast the test's bound.
    let start = Instant::now();
    let mut sent = Vec::new();
    let lines = || (0..200).map(|number| number.to_string());
    for line in lines() {
        sent.push(start.elapsed());
        rig.send_held(&mut client, &line).await;
    }
    for (line, sent) in lines().zip(sent) {
        client.expect(&line).await;
        assert!(start.elapsed() >= sent + DELAY);
    }
}

pub(crate) async fn a_cut_stops_delayed_bytes<K: Kind>() {
    let rig = Rig::serving::<K>().await;
    let mut client = rig.dial().await;
    rig.links().set_rule(&rig.up, Rule::Delay(FOREVER));
    rig.send_held(&mut client, "late").await;
    rig.links().set_rule(&rig.up, Rule::Cut);
    client.expect_silence().await;
    rig.links().heal(Healing::Deliver);
    client.expect("late").await;

    // Now the delay runs out during the cut. A busy machine may deliver before the cut is set.
    const DELAY: Duration = Duration::from_millis(50);
    loop {
        rig.links().set_rule(&rig.up, Rule::Delay(DELAY));
        let start = Instant::now();
        rig.send_held(&mut client, "due").await;
        rig.links().set_rule(&rig.up, Rule::Cut);
        if start.elapsed() < DELAY {
            break client.expect_silence().await;
        }
        rig.links().heal(Healing::Deliver);
        client.expect("due").await;
    }
}

pub(crate) async fn a_stream_survives_changing_rules<K: Kind>() {
    let rig = Rig::serving::<K>().await;
    let sent: String = (0..400).map(|line| format!("{line:09}").repeat(2000) + "\n").collect();
    let (mut reader, mut writer) = tokio::io::split(rig.dial().await.0.into_inner());
    let mut received = String::new();
    let write = async {
        writer.write_all(sent.as_bytes()).await?;
        writer.shutdown().await
    };
    let meddle = async {
        let mut rules = vec![Rule::Cut, Rule::Delay(Duration::from_millis(1)), Rule::Open];
        if K::PACKETS && !K::SIMULATED {
            // Each cut would cost TCP a timeout.
            rules.splice(..1, [Rule::Lose(5), Rule::Reorder(20), Rule::Duplicate(20)]);
        }
        for (rule, link) in rules.iter().cycle().zip([&rig.up, &rig.down].iter().cycle()) {
            rig.links().set_rule(link, *rule);
            sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::select! {
        ended = async { tokio::try_join!(write, reader.read_to_string(&mut received)) } => {
            ended.unwrap();
        }
        () = meddle => {}
    }
    assert!(received == sent, "{} of {} bytes came back", received.len(), sent.len());
    assert!(rig.links().affected(&rig.up) > 0 && rig.links().affected(&rig.down) > 0);
}

pub(crate) async fn a_cut_pushes_back_on_the_sender<K: Kind>() {
    let rig = Rig::serving::<K>().await;
    let open = rig.dial().await;
    rig.partition();
    let mut client = rig.dial_across_cut().await.unwrap_or(open);
    let megabyte = vec![b'x'; 1 << 20];
    let mut taken = 0;
    while let Ok(written) = timeout(Duration::from_millis(200), client.0.write_all(&megabyte)).await
    {
        written.unwrap();
        taken += 1;
        assert!(taken < 100, "the link buffers without limit");
    }
}

/// This is for proxies only, since a link that carries packets keeps nothing for a connection.
pub(crate) async fn abandoned_connections_do_not_pile_up<K: Kind>() {
    for cut_requests in [true, false] {
        let rig = Rig::serving::<K>().await;
        rig.links().set_rule(if cut_requests { &rig.up } else { &rig.down }, Rule::Cut);
        let mut patient = rig.dial().await;
        patient.send("patient").await;

        // Closing only the sending half looks the same, and lets the test see who is dropped.
        let mut waiting = tokio::task::JoinSet::new();
        for _ in 0..100 {
            let mut client = rig.dial().await;
            client.send("gone").await;
            client.0.shutdown().await.unwrap();
            waiting.spawn(async move { client.receive().await });
        }
        for _ in 0..50 {
            assert_eq!(waiting.join_next().await.unwrap().unwrap(), None);
        }

        rig.links().heal(Healing::Deliver);
        patient.expect("patient").await;
        assert!(waiting.join_all().await.contains(&Some("gone".into())));
    }
}

pub(crate) async fn a_connection_from_the_hosts_obeys_its_link<K: Kind>() {
    let rig = Rig::serving::<K>().await;
    let address = rig.hosts.address(&Host::clients(), &rig.a).to_string();
    let mut connection = rig.hosts.connect(&address).await.unwrap();
    connection.write_all(b"open\n").await.unwrap();
    rig.hear(&rig.a, "got open").await;

    rig.links().set_rule(&rig.up, Rule::Cut);
    connection.write_all(b"cut\n").await.unwrap();
    until(|| rig.links().affected(&rig.up) > 0).await;
    assert!(!rig.said(&rig.a, "got cut"));
    rig.links().heal(Healing::Deliver);
    rig.hear(&rig.a, "got cut").await;
}
