//! What the child does between fork and exec. Other threads may have held locks at the fork, so nothing here
//! allocates: the plan is made beforehand, and the rest is system calls.

#![expect(unsafe_code, reason = "namespaces and network devices are set up only by raw system calls")]

use std::ffi::CStr;
use std::io::{self, IoSlice};
use std::mem::{MaybeUninit, zeroed};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::ptr::null;

use rustix::fs::{Mode, OFlags};
use rustix::net::{AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType};
use rustix::process::{Signal, getegid, geteuid, set_parent_process_death_signal};
use tokio::process::Command;

pub(super) struct Plan {
    /// Takes the resolver's socket, the listeners, and for a target a further listener and the tunnel's device.
    parent: OwnedFd,
    resolver: SocketAddr,
    listeners: Vec<SocketAddr>,
    /// The address whose packets go into a tunnel.
    target: Option<IpAddr>,
    user_map: String,
    group_map: String,
}

/// `struct in6_rtmsg`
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

impl Plan {
    pub(super) fn new(
        parent: OwnedFd,
        resolver: SocketAddr,
        listeners: Vec<SocketAddr>,
        target: Option<IpAddr>,
    ) -> Self {
        // A program that sends its own packets is root inside, which gives it raw sockets there and no power outside.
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

    pub(super) fn carry_out_in(self, command: &mut Command) {
        // SAFETY: `enter` only makes system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(move || self.enter()) };
    }

    /// The command then makes the namespace and ends, without running its program.
    pub(super) fn rehearse_in(self, command: &mut Command) {
        // SAFETY: as above, and `_exit` runs no handler of this process's.
        unsafe { command.pre_exec(move || self.enter().map(|()| libc::_exit(0))) };
    }

    fn enter(&self) -> io::Result<()> {
        self.unshare()?;
        hide_resolvers();
        let control = socket(Ipv4Addr::LOCALHOST.into(), SocketType::DGRAM)?;
        bring_up(&control, c"lo")?;
        let mut sockets = [const { None }; MAX_SOCKETS];
        let tunnel = self.target.map(|target| open_tunnel(&control, target)).transpose()?;
        let listeners = self.listeners.iter().copied().chain(self.target.map(|target| (own_address(target), 0).into()));
        let opened = std::iter::once(bound(self.resolver, SocketType::DGRAM)).chain(listeners.map(listening));
        for (place, socket) in sockets.iter_mut().zip(opened.chain(tunnel.map(Ok))) {
            *place = Some(socket?);
        }
        let mut borrowed = [control.as_fd(); MAX_SOCKETS];
        let count = borrowed.iter_mut().zip(sockets.iter().flatten()).map(|(place, it)| *place = it.as_fd()).count();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_SOCKETS))];
        let mut message = SendAncillaryBuffer::new(&mut space);
        message.push(SendAncillaryMessage::ScmRights(borrowed.get(..count).unwrap_or_default()));
        rustix::net::sendmsg(&self.parent, &[IoSlice::new(&[0])], &mut message, SendFlags::empty())?;
        // Entering a user namespace clears this.
        Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
    }

    /// Root gets a user namespace too, or it could step back into the machine's network. Only where the kernel has
    /// none does root go without.
    fn unshare(&self) -> io::Result<()> {
        let spaces = libc::CLONE_NEWNET | libc::CLONE_NEWNS;
        // SAFETY: it takes no pointer, and the child has one thread.
        let unshare = |flags| checked(unsafe { libc::unshare(flags) });
        if let Err(refusal) = unshare(spaces | libc::CLONE_NEWUSER) {
            return unshare(spaces).map_err(|_| refusal);
        }
        write(c"/proc/self/setgroups", "deny")?;
        write(c"/proc/self/uid_map", &self.user_map)?;
        write(c"/proc/self/gid_map", &self.group_map)
    }
}

/// The address that the program has on its end of the tunnel.
fn own_address(target: IpAddr) -> IpAddr {
    if target.is_ipv4() { OWN_IPV4.into() } else { OWN_IPV6.into() }
}

/// These daemons look names up for whoever asks over a socket in the file system, which no network namespace hides.
fn hide_resolvers() {
    // SAFETY: the texts end in NUL, and `mount` takes null for what it does not need.
    unsafe {
        if libc::mount(null(), c"/".as_ptr(), null(), libc::MS_REC | libc::MS_SLAVE, null()) == 0 {
            for folder in [c"/run/systemd/resolve", c"/run/nscd", c"/run/dbus", c"/run/avahi-daemon"] {
                // Most machines lack most of them.
                libc::mount(c"none".as_ptr(), folder.as_ptr(), c"tmpfs".as_ptr(), libc::MS_RDONLY, null());
            }
        }
    }
}

/// A device that takes every packet, as the default route.
fn open_tunnel(control: &OwnedFd, target: IpAddr) -> io::Result<OwnedFd> {
    let device = rustix::fs::open(c"/dev/net/tun", OFlags::RDWR | OFlags::CLOEXEC | OFlags::NONBLOCK, Mode::empty())?;
    let mut request = about(TUNNEL);
    request.ifr_ifru.ifru_flags = (libc::IFF_TUN | libc::IFF_NO_PI) as libc::c_short;
    // SAFETY: each request below is given the type that the kernel defines for it.
    unsafe {
        ioctl(&device, libc::TUNSETIFF, &mut request)?;
        bring_up(control, TUNNEL)?;
        for (setting, address) in [(libc::SIOCSIFADDR, OWN_IPV4), (libc::SIOCSIFDSTADDR, ROUTER)] {
            request.ifr_ifru.ifru_addr = ipv4(address);
            ioctl(control, setting as _, &mut request)?;
        }
        // masscan finds its device by the router of the IPv4 default route, whichever family it scans.
        let mut route: libc::rtentry = zeroed();
        (route.rt_dst, route.rt_genmask) = (ipv4(Ipv4Addr::UNSPECIFIED), ipv4(Ipv4Addr::UNSPECIFIED));
        (route.rt_flags, route.rt_gateway) = (libc::RTF_UP | libc::RTF_GATEWAY, ipv4(ROUTER));
        ioctl(control, libc::SIOCADDRT as _, &mut route)?;
        if target.is_ipv6() {
            let control = socket(target, SocketType::DGRAM)?;
            ioctl(&control, libc::SIOCGIFINDEX as _, &mut request)?;
            let (index, ifr6_addr) = (request.ifr_ifru.ifru_ifindex, libc::in6_addr { s6_addr: OWN_IPV6.octets() });
            let mut address = libc::in6_ifreq { ifr6_addr, ifr6_prefixlen: 128, ifr6_ifindex: index };
            ioctl(&control, libc::SIOCSIFADDR as _, &mut address)?;
            let mut route = Ipv6Route { metric: 1, flags: libc::RTF_UP.into(), device: index, ..Ipv6Route::default() };
            ioctl(&control, libc::SIOCADDRT as _, &mut route)?;
        }
    }
    Ok(device)
}

fn bring_up(control: &OwnedFd, device: &CStr) -> io::Result<()> {
    let mut request = about(device);
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_RUNNING | libc::IFF_NOARP) as libc::c_short;
    // SAFETY: this request takes an `ifreq`.
    unsafe { ioctl(control, libc::SIOCSIFFLAGS as _, &mut request) }
}

fn about(device: &CStr) -> libc::ifreq {
    // SAFETY: all zeroes is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { zeroed() };
    request.ifr_name.iter_mut().zip(device.to_bytes()).for_each(|(place, byte)| *place = *byte as libc::c_char);
    request
}

fn ipv4(address: Ipv4Addr) -> libc::sockaddr {
    // The port comes first.
    let mut sa_data = [0; 14];
    sa_data.iter_mut().skip(2).zip(address.octets()).for_each(|(place, byte)| *place = byte as libc::c_char);
    libc::sockaddr { sa_family: libc::AF_INET as libc::sa_family_t, sa_data }
}

/// # Safety
///
/// `T` must be the type that the request reads or writes.
unsafe fn ioctl<T>(file: &OwnedFd, request: libc::Ioctl, argument: &mut T) -> io::Result<()> {
    // SAFETY: the caller vouches for the type, and the reference for the memory.
    checked(unsafe { libc::ioctl(file.as_raw_fd(), request, std::ptr::from_mut(argument)) })
}

fn socket(address: IpAddr, kind: SocketType) -> io::Result<OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    Ok(rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?)
}

fn bound(address: SocketAddr, kind: SocketType) -> io::Result<OwnedFd> {
    let socket = socket(address.ip(), kind)?;
    // An IPv6 address cannot be bound in its first moments otherwise.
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
    rustix::io::write(rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?, text.as_bytes())?;
    Ok(())
}

fn checked(result: libc::c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub(super) const MAX_SOCKETS: usize = 64;
/// These are set aside for protocols and for discarding (RFC 6890 and RFC 6666), so no estate has them.
const OWN_IPV4: Ipv4Addr = Ipv4Addr::new(192, 0, 0, 8);
const ROUTER: Ipv4Addr = Ipv4Addr::new(192, 0, 0, 1);
const OWN_IPV6: Ipv6Addr = Ipv6Addr::new(0x100, 0, 0, 0, 0, 0, 0, 8);
const TUNNEL: &CStr = c"gate";
