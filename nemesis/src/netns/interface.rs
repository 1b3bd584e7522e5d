//! Makes network interfaces in the calling thread's namespace. These ioctls are the crate's only
//! unsafe code.

use std::fs::File;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;

use nix::libc;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};

pub(super) const DEVICE: &str = "/dev/net/tun";
/// The MTU is large, since every packet costs a trip through floodmark.
pub(super) const MTU: usize = 65_000;

/// The kernel's `struct ifreq`: a name, then a union that each request reads in its own way.
#[repr(C, align(8))]
struct Request([u8; size_of::<libc::ifreq>()]);

#[allow(unsafe_code)]
fn ask(file: &impl AsFd, code: u64, name: &str, value: &[u8]) -> io::Result<()> {
    let mut request = Request([0; size_of::<libc::ifreq>()]);
    let (name_field, value_field) = request.0.split_at_mut(libc::IFNAMSIZ);
    name_field[..name.len()].copy_from_slice(name.as_bytes());
    value_field[..value.len()].copy_from_slice(value);
    // SAFETY: each code used here takes a pointer to one `ifreq` that holds no pointers, and
    // `request` is initialised memory of that size and alignment.
    let result = unsafe { libc::ioctl(file.as_fd().as_raw_fd(), code as _, &raw mut request) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn control() -> io::Result<OwnedFd> {
    Ok(socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?)
}

fn raise(control: &OwnedFd, name: &str) -> io::Result<()> {
    ask(control, libc::SIOCSIFFLAGS as _, name, &(libc::IFF_UP as i16).to_ne_bytes())
}

/// A `sockaddr_in` with no port.
fn socket_address(address: Ipv4Addr) -> Vec<u8> {
    [&(libc::AF_INET as u16).to_ne_bytes()[..], &[0, 0], &address.octets()].concat()
}

pub(super) fn raise_loopback() -> io::Result<()> {
    raise(&control()?, "lo")
}

/// A new interface whose IP packets are read from and written to the file. It goes when that closes.
pub(super) fn tun(name: &str, address: Ipv4Addr, netmask: Ipv4Addr) -> io::Result<File> {
    let device =
        File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(DEVICE)?;
    ask(
        &device,
        libc::TUNSETIFF as _,
        name,
        &((libc::IFF_TUN | libc::IFF_NO_PI) as i16).to_ne_bytes(),
    )?;
    let control = control()?;
    ask(&control, libc::SIOCSIFMTU as _, name, &(MTU as i32).to_ne_bytes())?;
    ask(&control, libc::SIOCSIFADDR as _, name, &socket_address(address))?;
    ask(&control, libc::SIOCSIFNETMASK as _, name, &socket_address(netmask))?;
    raise(&control, name)?;
    Ok(device)
}
