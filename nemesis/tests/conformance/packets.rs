//! Tests of what links do to single packets. They use UDP, which mends nothing.

use std::time::{Duration, Instant};

use floodmark_nemesis::{Healing, Host, Rule};
use tokio::net::UdpSocket;
use tokio::time::{sleep, timeout};

use crate::Kind;
use crate::rig::{Event, Rig, SILENCE, link, until};

/// A burst fits a socket's buffer twice over, so that only a rule can lose a datagram.
const BURST: usize = 100;

/// A client's socket, aimed at `a`.
async fn socket(rig: &Rig) -> UdpSocket {
    let socket = UdpSocket::bind("0.0.0.0:0").await.unwrap();
    socket.connect(rig.hosts.address(&Host::clients(), &rig.a)).await.unwrap();
    socket
}

async fn receive(socket: &UdpSocket) -> String {
    let mut buffer = [0; 100];
    let length = socket.recv(&mut buffer).await.unwrap();
    String::from_utf8(buffer[..length].into()).unwrap()
}

/// The numbers that `a` has got, in order.
fn numbers(rig: &Rig) -> Vec<usize> {
    let number = |event| match event {
        Event::Line(line) => line.strip_prefix("got ")?.parse().ok(),
        Event::Exit(_) => None,
    };
    rig.events(&rig.a).into_iter().filter_map(number).collect()
}

/// Sends numbered datagrams under `rule`, and waits until `due`, given the link's counter, have
/// arrived. Returns them, and the counter.
async fn burst<K: Kind>(rule: Rule, due: fn(usize) -> usize) -> (Vec<usize>, usize) {
    let rig = Rig::serving::<K>().await;
    let socket = socket(&rig).await;
    rig.links().set_rule(&rig.up, rule);
    for number in 0..BURST {
        socket.send(number.to_string().as_bytes()).await.unwrap();
    }
    // The switch takes the clients' packets in order, so an answer from `b` means that it has had these.
    rig.serve(&rig.b).await;
    rig.dial_at(rig.hosts.address(&Host::clients(), &rig.b)).await.echo("through").await;
    let affected = rig.links().affected(&rig.up) as usize;
    until(|| numbers(&rig).len() >= due(affected)).await;
    sleep(SILENCE).await;
    assert_eq!(rig.links().affected(&rig.down), 0);
    assert_eq!(numbers(&rig).len(), due(affected));
    (numbers(&rig), affected)
}

pub(crate) async fn loss_drops_its_share<K: Kind>() {
    let (got, lost) = burst::<K>(Rule::Lose(30), |lost| BURST - lost).await;
    assert!((15..45).contains(&lost), "{lost}");
    assert!(got.is_sorted_by(|a, b| a < b), "{got:?}");
    assert_eq!(burst::<K>(Rule::Lose(100), |_| 0).await.1, BURST);
}

pub(crate) async fn reorder_lets_packets_overtake<K: Kind>() {
    let (mut got, late) = burst::<K>(Rule::Reorder(30), |_| BURST).await;
    assert!((15..45).contains(&late) && !got.is_sorted(), "{late} of {got:?}");
    got.sort_unstable();
    assert_eq!(got, Vec::from_iter(0..BURST));
}

pub(crate) async fn duplicate_repeats_its_share<K: Kind>() {
    let (mut got, repeated) = burst::<K>(Rule::Duplicate(30), |repeated| BURST + repeated).await;
    assert!((15..45).contains(&repeated), "{repeated}");
    got.dedup();
    assert_eq!(got, Vec::from_iter(0..BURST));
}

pub(crate) async fn a_one_way_cut_passes_the_other_way<K: Kind>() {
    let rig = Rig::serving::<K>().await;
    let socket = socket(&rig).await;
    rig.links().set_rule(&rig.down, Rule::Cut);
    socket.send(b"unanswered").await.unwrap();
    rig.hear(&rig.a, "got unanswered").await;
    until(|| rig.links().affected(&rig.down) == 1).await;
    assert_eq!(rig.links().affected(&rig.up), 0);

    rig.links().heal(Healing::Deliver);
    socket.send(b"answered").await.unwrap();
    assert_eq!(receive(&socket).await, "answered");
}

pub(crate) async fn a_delay_is_pipelined_and_ordered<K: Kind>(delay: Duration) {
    let rig = Rig::serving::<K>().await;
    let socket = socket(&rig).await;
    rig.links().set_rule(&rig.up, Rule::Delay(delay));
    // One delay after another would outlast the test's bound.
    for _ in 0..2 {
        let start = Instant::now();
        for number in 0..BURST {
            socket.send(number.to_string().as_bytes()).await.unwrap();
        }
        for number in 0..BURST {
            assert_eq!(receive(&socket).await, number.to_string());
            assert!(start.elapsed() >= delay);
        }
    }
    assert_eq!(rig.links().affected(&rig.up), 2 * BURST as u64);
}

/// A new interface chatters by itself, and that must not pass for traffic.
pub(crate) async fn an_idle_link_proves_nothing<K: Kind>() {
    let rig = Rig::new::<K>().await;
    let idle = [link(&rig.a, &rig.b), link(&rig.b, &rig.a)];
    let rules = [
        Rule::Cut,
        Rule::Delay(SILENCE),
        Rule::Lose(100),
        Rule::Reorder(100),
        Rule::Duplicate(100),
    ];
    for rule in rules {
        idle.iter().for_each(|link| rig.links().set_rule(link, rule));
        for host in [&rig.a, &rig.b] {
            rig.serve(host).await;
            rig.dial_at(rig.hosts.address(&Host::clients(), host)).await.echo("busy").await;
            rig.processes().kill(host).await.unwrap();
        }
        assert_eq!(idle.each_ref().map(|link| rig.links().affected(link)), [0, 0], "{rule:?}");
    }
}

pub(crate) async fn the_bypass_reaches_a_node_that_is_cut_off<K: Kind>() {
    let rig = Rig::serving::<K>().await;
    let links = [rig.up.clone(), rig.down.clone(), link(&rig.a, &rig.b), link(&rig.b, &rig.a)];
    links.iter().for_each(|link| rig.links().set_rule(link, Rule::Cut));

    let mut observer = rig.dial_at(rig.hosts.direct_address(&rig.a).unwrap()).await;
    observer.echo(&"more than a packet ".repeat(4000)).await;
    assert_eq!(links.each_ref().map(|link| rig.links().affected(link)), [0; 4]);
    assert!(rig.dial_across_cut().await.is_none());
}

pub(crate) async fn clusters_cannot_reach_each_other<K: Kind>() {
    let one = Rig::serving::<K>().await;
    let other = Rig::serving::<K>().await;
    one.serve(&one.b).await;
    let mut client = one.dial().await;
    let theirs = other.hosts.address(&other.b, &other.a);
    for address in [theirs, other.hosts.direct_address(&other.a).unwrap()] {
        client.echo(&format!("post {address} astray")).await;
    }
    client.echo(&format!("post {} at home", one.hosts.address(&one.a, &one.b))).await;
    one.hear(&one.b, "got at home").await;
    assert!(timeout(SILENCE, other.hear(&other.a, "got astray")).await.is_err());
    assert!(!one.said(&one.a, "got astray"));

    one.partition();
    other.dial().await.echo("untouched").await;
}

pub(crate) async fn a_tap_gets_what_links_carry_to_a_port<K: Kind>() {
    let rig = Rig::serving::<K>().await;
    let address = rig.hosts.address(&Host::clients(), &rig.a);
    let tap = rig.links().tap(&rig.a, address.port()).unwrap();
    rig.dial_at(rig.hosts.direct_address(&rig.a).unwrap()).await.echo("round it").await;

    let mut client = rig.dial().await;
    let (from, mut near) = tap.accept().await.unwrap();
    assert_eq!(from, Host::clients());
    client.send("kept").await;
    client.expect_silence().await;
    let mut far = tap.dial().await.unwrap();
    tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
    client.expect("kept").await;

    rig.partition();
    rig.send_held(&mut client, "cut").await;
    client.expect_silence().await;
}

pub(crate) async fn a_link_that_names_a_port_spares_the_other_ports<K: Kind>() {
    let rig = Rig::serving::<K>().await;
    let port = rig.hosts.address(&Host::clients(), &rig.a).port();
    let mut client = rig.dial().await;
    let elsewhere = [&rig.up, &rig.down].map(|link| link.clone().on_port(port + 1));
    elsewhere.iter().for_each(|link| rig.links().set_rule(link, Rule::Cut));
    client.echo("spared").await;
    assert_eq!(elsewhere.each_ref().map(|link| rig.links().affected(link)), [0, 0]);

    // The replies come from the listener's port, and go to one that the client has picked.
    let replies = rig.down.clone().on_port(port);
    rig.links().set_rule(&replies, Rule::Cut);
    client.send("unanswered").await;
    rig.hear(&rig.a, "got unanswered").await;
    until(|| rig.links().affected(&replies) > 0).await;
    client.expect_silence().await;
    rig.links().heal(Healing::Deliver);
    client.expect("unanswered").await;
}
