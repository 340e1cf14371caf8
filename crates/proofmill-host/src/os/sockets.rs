//! TCP keepalive, and packet sockets that carry file descriptors between processes.

use std::{
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    time::Duration,
};

use rustix::{
    cmsg_space,
    net::{
        self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags,
        SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType, sockopt,
    },
};

/// Probes an idle TCP connection at this interval, and breaks it after two intervals with no answer.
pub fn keep_alive(stream: impl AsFd, interval: Duration) -> io::Result<()> {
    sockopt::set_socket_keepalive(&stream, true)?;
    sockopt::set_tcp_keepidle(&stream, interval)?;
    sockopt::set_tcp_keepintvl(&stream, interval)?;
    Ok(sockopt::set_tcp_user_timeout(&stream, 2 * interval.as_millis() as u32)?)
}

/// Two connected sockets that keep messages apart.
pub fn packet_pair() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?)
}

/// Sends a packet, and perhaps a file with it. A full socket is an error, not a wait.
pub fn send_packet(
    socket: impl AsFd,
    bytes: &[u8],
    file: Option<BorrowedFd<'_>>,
) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if file.is_some() {
        control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    }
    let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
    Ok(net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, flags).map(drop)?)
}

/// Waits for a packet, and returns its length and any file. The length is 0 once the peer has gone.
pub fn receive_packet(socket: impl AsFd, bytes: &mut [u8]) -> io::Result<(usize, Option<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received = rustix::io::retry_on_intr(|| {
        net::recvmsg(&socket, &mut [IoSliceMut::new(bytes)], &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    Ok((received.bytes, file))
}

/// Makes the peer see the end of the connection.
pub fn hang_up(socket: impl AsFd) {
    // It fails only if the connection has ended already.
    let _ = net::shutdown(socket, net::Shutdown::Both);
}
