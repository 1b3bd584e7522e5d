//! A stream of bytes to a node, which may or may not be a real socket.

use std::io;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

/// An open connection, as the hosts hand it to a run.
pub type Connection = Box<dyn ByteStream>;

/// Anything that carries bytes both ways, such as a TCP socket or TLS over one.
pub trait ByteStream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> ByteStream for S {}

/// Opens a real TCP connection to `address`, which is `HOST:PORT`.
pub async fn connect_tcp(address: &str) -> io::Result<Connection> {
    from_tcp(TcpStream::connect(address).await?)
}

/// Turns Nagle's algorithm off, since it would add a delay that no fault has asked for.
pub(crate) fn from_tcp(stream: TcpStream) -> io::Result<Connection> {
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}
