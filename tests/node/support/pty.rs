use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use nix::fcntl::OFlag;
use nix::pty::{grantpt, posix_openpt, unlockpt};
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};

/// A board's end of a serial line, for tests that write their own bytes.
pub struct Pty {
    pub board: File,
    pub path: PathBuf,
}

impl Pty {
    pub fn open() -> Self {
        let board = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
        grantpt(&board).unwrap();
        unlockpt(&board).unwrap();
        let mut settings = tcgetattr(&board).unwrap();
        cfmakeraw(&mut settings);
        tcsetattr(&board, SetArg::TCSANOW, &settings).unwrap();
        let path = nix::pty::ptsname_r(&board).unwrap().into();
        Self {
            board: OwnedFd::from(board).into(),
            path,
        }
    }

    /// Writes in pieces of random size, as fast as the node takes them.
    pub fn write_in_chunks(&self, mut bytes: &[u8], random: &mut fastrand::Rng) {
        while !bytes.is_empty() {
            let (chunk, rest) = bytes.split_at(random.usize(1..200).min(bytes.len()));
            (&self.board).write_all(chunk).unwrap();
            bytes = rest;
        }
    }

    /// A `[robot]` table for an `iptpi` board on this pty, with OptiOdom's nominal geometry.
    pub fn iptpi_toml(&self) -> String {
        format!(
            "[robot]\nport = {:?}\nprotocol = \"iptpi\"\nticks_per_rev = 2796.8\nwheel_diameter = 0.084\ntrack = 0.2\n",
            self.path
        )
    }

    /// An `iptpi` encoder frame.
    pub fn iptpi_frame(millis: u32, left: i32, right: i32) -> Vec<u8> {
        [
            &[1][..],
            &millis.to_be_bytes(),
            &left.wrapping_neg().to_be_bytes(),
            &right.to_be_bytes(),
        ]
        .concat()
    }
}
