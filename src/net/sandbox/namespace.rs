//! Sets up the sandbox in the child process, between fork and exec.
//!
//! Other threads may have held locks at the fork, so the child must not allocate. The plan is
//! prepared beforehand, and the rest is system calls.

#![expect(
    unsafe_code,
    reason = "namespaces and network devices are set up only by raw system calls"
)]

use std::ffi::CStr;
use std::io::{self, IoSlice};
use std::mem::{MaybeUninit, zeroed};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::ptr::null;

use rustix::fs::{Mode, OFlags};
use rustix::net::{
    AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use rustix::process::{Signal, getegid, geteuid, set_parent_process_death_signal};
use tokio::process::Command;

/// Everything that the child needs to set up its namespace.
pub(super) struct NamespacePlan {
    /// The channel to the parent. The child sends the resolver's socket, then the listeners, and,
    /// if there is a target, one more listener and the TUN device.
    parent: OwnedFd,
    resolver: SocketAddr,
    listeners: Vec<SocketAddr>,
    /// The address whose packets go into the tunnel, for a scanner that sends its own packets.
    target: Option<IpAddr>,
    user_map: String,
    group_map: String,
}

/// The kernel's `struct in6_rtmsg`.
#[repr(C)]
#[derive(Default)]
struct Ipv6Route {
    addresses: [[u32; 4]; 3],
    kind: u32,
    lengths: [u16; 2],
    metric: u32,
    info: libc::c_ulong,
    flags: u32,
    device: libc::c_int,
}

impl NamespacePlan {
    pub(super) fn new(
        parent: OwnedFd,
        resolver: SocketAddr,
        listeners: Vec<SocketAddr>,
        target: Option<IpAddr>,
    ) -> Self {
        // A scanner that sends its own packets is root inside the namespace, which gives it raw
        // sockets there and no privileges outside.
        let map = |id: u32| format!("{} {id} 1", if target.is_some() { 0 } else { id });
        Self {
            parent,
            resolver,
            listeners,
            target,
            user_map: map(geteuid().as_raw()),
            group_map: map(getegid().as_raw()),
        }
    }

    /// Makes `command` enter the namespace before it runs its program.
    pub(super) fn apply_to(self, command: &mut Command) {
        // SAFETY: `enter` only makes system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(move || self.enter()) };
    }

    /// Makes `command` create the namespace and exit without running its program.
    pub(super) fn dry_run_in(self, command: &mut Command) {
        // SAFETY: `enter` neither allocates nor locks, and `_exit` runs no exit handlers.
        unsafe { command.pre_exec(move || self.enter().map(|()| libc::_exit(0))) };
    }

    fn enter(&self) -> io::Result<()> {
        self.unshare()?;
        hide_resolvers();
        let control = socket(Ipv4Addr::LOCALHOST.into(), SocketType::DGRAM)?;
        bring_up(&control, c"lo")?;
        let mut sockets = [const { None }; MAX_SOCKETS];
        let tunnel = self
            .target
            .map(|target| open_tunnel(&control, target))
            .transpose()?;
        let listeners = self
            .listeners
            .iter()
            .copied()
            .chain(self.target.map(|target| (own_address(target), 0).into()));
        let opened = std::iter::once(bound(self.resolver, SocketType::DGRAM))
            .chain(listeners.map(listening));
        for (slot, socket) in sockets.iter_mut().zip(opened.chain(tunnel.map(Ok))) {
            *slot = Some(socket?);
        }
        let mut borrowed = [control.as_fd(); MAX_SOCKETS];
        let mut count = 0;
        for (slot, socket) in borrowed.iter_mut().zip(sockets.iter().flatten()) {
            *slot = socket.as_fd();
            count += 1;
        }
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_SOCKETS))];
        let mut message = SendAncillaryBuffer::new(&mut space);
        message.push(SendAncillaryMessage::ScmRights(
            borrowed.get(..count).unwrap_or_default(),
        ));
        rustix::net::sendmsg(
            &self.parent,
            &[IoSlice::new(&[0])],
            &mut message,
            SendFlags::empty(),
        )?;
        // Entering a user namespace clears the parent-death signal, so it is set last.
        Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
    }

    /// Creates the namespaces. Root gets a user namespace too, because otherwise it could re-enter
    /// the machine's network. Root goes without one only if the kernel offers none.
    fn unshare(&self) -> io::Result<()> {
        let namespaces = libc::CLONE_NEWNET | libc::CLONE_NEWNS;
        // SAFETY: it takes no pointer, and the child has one thread.
        let unshare = |flags| checked(unsafe { libc::unshare(flags) });
        if let Err(error) = unshare(namespaces | libc::CLONE_NEWUSER) {
            return unshare(namespaces).map_err(|_| error);
        }
        write(c"/proc/self/setgroups", "deny")?;
        write(c"/proc/self/uid_map", &self.user_map)?;
        write(c"/proc/self/gid_map", &self.group_map)
    }
}

/// Returns the scanner's address on its end of the tunnel.
fn own_address(target: IpAddr) -> IpAddr {
    if target.is_ipv4() {
        OWN_IPV4.into()
    } else {
        OWN_IPV6.into()
    }
}

/// Hides the system's name service daemons. They resolve names for any process over Unix sockets in
/// the file system, which a network namespace does not isolate.
fn hide_resolvers() {
    // SAFETY: the strings end in NUL, and `mount` accepts null for arguments that it does not need.
    unsafe {
        if libc::mount(
            null(),
            c"/".as_ptr(),
            null(),
            libc::MS_REC | libc::MS_SLAVE,
            null(),
        ) == 0
        {
            for folder in [
                c"/run/systemd/resolve",
                c"/run/nscd",
                c"/run/dbus",
                c"/run/avahi-daemon",
            ] {
                // Errors are ignored, because most machines lack most of these folders.
                libc::mount(
                    c"none".as_ptr(),
                    folder.as_ptr(),
                    c"tmpfs".as_ptr(),
                    libc::MS_RDONLY,
                    null(),
                );
            }
        }
    }
}

/// Creates a TUN device and makes it the default route, so that it receives every packet.
fn open_tunnel(control: &OwnedFd, target: IpAddr) -> io::Result<OwnedFd> {
    let device = rustix::fs::open(
        c"/dev/net/tun",
        OFlags::RDWR | OFlags::CLOEXEC | OFlags::NONBLOCK,
        Mode::empty(),
    )?;
    let mut request = interface_request(TUNNEL);
    request.ifr_ifru.ifru_flags = (libc::IFF_TUN | libc::IFF_NO_PI) as libc::c_short;
    // SAFETY: each request below is given the type that the kernel defines for it.
    unsafe {
        ioctl(&device, libc::TUNSETIFF, &mut request)?;
        bring_up(control, TUNNEL)?;
        for (setting, address) in [
            (libc::SIOCSIFADDR, OWN_IPV4),
            (libc::SIOCSIFDSTADDR, ROUTER),
        ] {
            request.ifr_ifru.ifru_addr = ipv4(address);
            ioctl(control, setting as _, &mut request)?;
        }
        // masscan finds its interface from the IPv4 default gateway, even when it scans IPv6.
        let mut route: libc::rtentry = zeroed();
        (route.rt_dst, route.rt_genmask) =
            (ipv4(Ipv4Addr::UNSPECIFIED), ipv4(Ipv4Addr::UNSPECIFIED));
        (route.rt_flags, route.rt_gateway) = (libc::RTF_UP | libc::RTF_GATEWAY, ipv4(ROUTER));
        ioctl(control, libc::SIOCADDRT as _, &mut route)?;
        if target.is_ipv6() {
            let control = socket(target, SocketType::DGRAM)?;
            ioctl(&control, libc::SIOCGIFINDEX as _, &mut request)?;
            let (index, ifr6_addr) = (
                request.ifr_ifru.ifru_ifindex,
                libc::in6_addr {
                    s6_addr: OWN_IPV6.octets(),
                },
            );
            let mut address = libc::in6_ifreq {
                ifr6_addr,
                ifr6_prefixlen: 128,
                ifr6_ifindex: index,
            };
            ioctl(&control, libc::SIOCSIFADDR as _, &mut address)?;
            let mut route = Ipv6Route {
                metric: 1,
                flags: libc::RTF_UP.into(),
                device: index,
                ..Ipv6Route::default()
            };
            ioctl(&control, libc::SIOCADDRT as _, &mut route)?;
        }
    }
    Ok(device)
}

fn bring_up(control: &OwnedFd, device: &CStr) -> io::Result<()> {
    let mut request = interface_request(device);
    request.ifr_ifru.ifru_flags =
        (libc::IFF_UP | libc::IFF_RUNNING | libc::IFF_NOARP) as libc::c_short;
    // SAFETY: this request takes an `ifreq`.
    unsafe { ioctl(control, libc::SIOCSIFFLAGS as _, &mut request) }
}

fn interface_request(device: &CStr) -> libc::ifreq {
    // SAFETY: all zeroes is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { zeroed() };
    for (slot, byte) in request.ifr_name.iter_mut().zip(device.to_bytes()) {
        *slot = *byte as libc::c_char;
    }
    request
}

fn ipv4(address: Ipv4Addr) -> libc::sockaddr {
    // The first two bytes are the port, which stays zero.
    let mut sa_data = [0; 14];
    for (slot, byte) in sa_data.iter_mut().skip(2).zip(address.octets()) {
        *slot = byte as libc::c_char;
    }
    libc::sockaddr {
        sa_family: libc::AF_INET as libc::sa_family_t,
        sa_data,
    }
}

/// # Safety
///
/// `T` must be the type that the request reads or writes.
unsafe fn ioctl<T>(file: &OwnedFd, request: libc::Ioctl, argument: &mut T) -> io::Result<()> {
    // SAFETY: the caller vouches for the type, and the reference for the memory.
    checked(unsafe { libc::ioctl(file.as_raw_fd(), request, std::ptr::from_mut(argument)) })
}

fn socket(address: IpAddr, kind: SocketType) -> io::Result<OwnedFd> {
    let family = if address.is_ipv4() {
        AddressFamily::INET
    } else {
        AddressFamily::INET6
    };
    Ok(rustix::net::socket_with(
        family,
        kind,
        SocketFlags::CLOEXEC | SocketFlags::NONBLOCK,
        None,
    )?)
}

fn bound(address: SocketAddr, kind: SocketType) -> io::Result<OwnedFd> {
    let socket = socket(address.ip(), kind)?;
    // Without this option, a newly added IPv6 address cannot be bound straight away.
    rustix::net::sockopt::set_ip_freebind(&socket, true)?;
    rustix::net::bind(&socket, &address)?;
    Ok(socket)
}

fn listening(address: SocketAddr) -> io::Result<OwnedFd> {
    let socket = bound(address, SocketType::STREAM)?;
    rustix::net::listen(&socket, 1024)?;
    Ok(socket)
}

fn write(path: &CStr, text: &str) -> io::Result<()> {
    rustix::io::write(
        rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?,
        text.as_bytes(),
    )?;
    Ok(())
}

fn checked(result: libc::c_int) -> io::Result<()> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

pub(super) const MAX_SOCKETS: usize = 64;
/// These three addresses are reserved for protocol use and for discarding (RFC 6890 and RFC 6666),
/// so they cannot collide with a target.
const OWN_IPV4: Ipv4Addr = Ipv4Addr::new(192, 0, 0, 8);
const ROUTER: Ipv4Addr = Ipv4Addr::new(192, 0, 0, 1);
const OWN_IPV6: Ipv6Addr = Ipv6Addr::new(0x100, 0, 0, 0, 0, 0, 0, 8);
const TUNNEL: &CStr = c"gate";
