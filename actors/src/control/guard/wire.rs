//! What the node tells its guard over a Unix socket: one byte at a time, each of them answered.
//!
//! The port is locked, and opening it again would reset an Uno. So each beat carries the node's own
//! open port, and the guard lets go of that at the next word.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::cmsg_space;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

/// How long after a beat the guard acts, if it has heard nothing more.
pub const PATIENCE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq)]
pub enum Word {
    /// The motors may be turning.
    Beat,
    /// They have been stopped.
    Rest,
}

pub fn send(socket: impl AsFd, word: Word, port: Option<&OwnedFd>) -> io::Result<()> {
    let port = port.filter(|_| word == Word::Beat).map(AsFd::as_fd);
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(1))];
    let mut enclosed = SendAncillaryBuffer::new(&mut space);
    if port.is_some() {
        enclosed.push(SendAncillaryMessage::ScmRights(port.as_slice()));
    }
    let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
    sendmsg(socket, &[IoSlice::new(&[word as u8])], &mut enclosed, flags)?;
    Ok(())
}

/// Waits for a word and the port that came with it. Gives nothing once the node is gone.
pub fn receive(socket: impl AsFd) -> Option<(Word, Option<OwnedFd>)> {
    let mut byte = [0];
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(1))];
    let mut enclosed = RecvAncillaryBuffer::new(&mut space);
    let data = &mut [IoSliceMut::new(&mut byte)];
    let received = recvmsg(socket, data, &mut enclosed, RecvFlags::empty()).ok()?;
    let port = enclosed.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut ports) => ports.next(),
        _ => None,
    });
    let at_rest = byte == [Word::Rest as u8];
    let word = if at_rest { Word::Rest } else { Word::Beat };
    (received.bytes > 0).then_some((word, port))
}
