//! A program that runs the workload's clients, and that floodmark talks to over its standard streams.

use std::io;
use std::pin::Pin;
use std::process::{Command, ExitStatus, Stdio};

use tokio::io::{AsyncRead, AsyncWrite};

use crate::ChildGuard;

/// A client program that has been started. It does not outlive `exit`, or floodmark.
pub struct ClientProcess {
    /// Its id, if it is a process of this machine.
    pub id: Option<u32>,
    pub input: Box<dyn AsyncWrite + Unpin + Send>,
    pub output: Box<dyn AsyncRead + Unpin + Send>,
    pub errors: Box<dyn AsyncRead + Unpin + Send>,
    /// This ends when the program does.
    pub exit: Pin<Box<dyn Future<Output = io::Result<ExitStatus>> + Send>>,
}

impl ClientProcess {
    /// Starts `command` as a child of floodmark.
    pub fn spawn(command: Command) -> io::Result<Self> {
        let mut command = tokio::process::Command::from(command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, guard) = ChildGuard::spawn(&mut command)?;
        let piped = "each stream was piped above";
        Ok(ClientProcess {
            id: child.id(),
            input: Box::new(child.stdin.take().expect(piped)),
            output: Box::new(child.stdout.take().expect(piped)),
            errors: Box::new(child.stderr.take().expect(piped)),
            exit: Box::pin(async move {
                let _guard = guard;
                child.wait().await
            }),
        })
    }
}
