//! Tells whether the other end of a loopback connection belongs to this OS user.
//!
//! TCP carries no credentials, so the answer comes from the system's table of sockets.

use std::net::SocketAddr;

/// Blocks while it reads the table. A socket that cannot be found counts as another user's.
pub fn is_own(peer: SocketAddr, local: SocketAddr) -> bool {
    system::is_own(peer, local, rustix::process::geteuid().as_raw())
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs::File;
    use std::io::{BufRead, BufReader};
    use std::net::{IpAddr, SocketAddr};

    /// Reads `0100007F:1F90`. The address is written as 32-bit numbers in the machine's byte order.
    fn address(text: &str) -> Option<(IpAddr, u16)> {
        let (ip, port) = text.split_once(':')?;
        let word = |at| Some(u32::from_str_radix(ip.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
        let bytes = (0..ip.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
        let v6 = || <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from);
        let ip = <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from).or_else(|_| v6()).ok()?;
        Some((ip.to_canonical(), u16::from_str_radix(port, 16).ok()?))
    }

    /// Returns `None` if the line is about another socket, and otherwise the socket's owner if it has one.
    fn owner_in(line: &str, peer: SocketAddr, local: SocketAddr) -> Option<Option<u32>> {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [_, from, to, _, _, _, _, uid, _, inode, ..] = fields[..] else { return None };
        let is =
            |text, wanted: SocketAddr| address(text) == Some((wanted.ip().to_canonical(), wanted.port()));
        // A socket that its owner has closed has no inode, and is listed as root's.
        (is(from, peer) && is(to, local)).then(|| uid.parse().ok().filter(|_| inode != "0"))
    }

    /// Root is admitted too, since it can read the store anyway.
    pub fn is_own(peer: SocketAddr, local: SocketAddr, uid: u32) -> bool {
        let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().filter_map(|path| File::open(path).ok());
        let mut lines = tables.flat_map(|table| BufReader::new(table).lines().map_while(Result::ok));
        match lines.find_map(|line| owner_in(&line, peer, local)) {
            Some(owner) => owner.is_some_and(|owner| owner == uid || owner == 0),
            // Under WSL the browser runs on Windows, whose sockets are not listed.
            None => std::env::var_os("WSL_DISTRO_NAME").is_some(),
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::net::SocketAddr;
    use std::process::Command;

    /// Asks `lsof`, which macOS includes, for this user's sockets on the peer's port.
    pub fn is_own(peer: SocketAddr, local: SocketAddr, uid: u32) -> bool {
        let filters = [format!("-u{uid}"), format!("-iTCP:{}", peer.port())];
        let listed = Command::new("/usr/sbin/lsof").args(["-nPa", "-Fn"]).args(filters).output();
        let wanted = format!("n{peer}->{local}");
        listed.is_ok_and(|listed| String::from_utf8_lossy(&listed.stdout).lines().any(|line| line == wanted))
    }
}
