//! The server that the suite puts on hosts: this test executable, run again.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::{env, thread};

/// The variable that holds the address to bind.
pub(crate) const LISTEN: &str = "CONFORMANCE_LISTEN";

#[test]
#[ignore = "not a test: the suite runs it as a child process"]
fn serve() {
    let Ok(address) = env::var(LISTEN) else { return };
    let listener = TcpListener::bind(address).unwrap();
    // Only hosts that carry packets need this, and there the port is free.
    if let Ok(socket) = UdpSocket::bind(listener.local_addr().unwrap()) {
        thread::spawn(move || echo_datagrams(&socket));
    }
    // The test harness may have left a line open.
    println!("\nlistening {}", listener.local_addr().unwrap());
    for connection in listener.incoming().flatten() {
        thread::spawn(move || echo(&connection));
    }
}

fn echo_datagrams(socket: &UdpSocket) {
    let mut buffer = [0; 100];
    while let Ok((length, sender)) = socket.recv_from(&mut buffer) {
        println!("got {}", String::from_utf8_lossy(&buffer[..length]));
        let _ = socket.send_to(&buffer[..length], sender);
    }
}

/// Reports and echoes each line. `tell ADDRESS TEXT` also makes this node dial and send the text, and
/// `post ADDRESS TEXT` makes it send a datagram.
fn echo(mut connection: &TcpStream) {
    let _ = connection.set_nodelay(true);
    for line in BufReader::new(connection).lines().map_while(Result::ok) {
        println!("got {line:.40}");
        if let Some((address, text)) = line.strip_prefix("tell ").and_then(|s| s.split_once(' ')) {
            let address = address.to_owned();
            let text = format!("{text}\n");
            thread::spawn(move || {
                let mut peer = TcpStream::connect(address).unwrap();
                peer.write_all(text.as_bytes()).unwrap();
                BufReader::new(peer).read_line(&mut String::new())
            });
        }
        if let Some((address, text)) = line.strip_prefix("post ").and_then(|s| s.split_once(' ')) {
            let _ = UdpSocket::bind("0.0.0.0:0").unwrap().send_to(text.as_bytes(), address);
        }
        let _ = connection.write_all(format!("{line}\n").as_bytes());
    }
}
