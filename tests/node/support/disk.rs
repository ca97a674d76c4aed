use std::fs;
use std::io::Write;
use std::process::Command;

use nix::sys::signal::Signal;
use tempfile::TempDir;

use super::Node;

/// A file system of a few megabytes, which can really be filled. Mounting it needs root.
pub struct SmallDisk(TempDir);

impl SmallDisk {
    pub fn mount() -> Self {
        let folder = TempDir::new().unwrap();
        let mut mount = Command::new("mount");
        assert!(
            mount
                .args(["-t", "tmpfs", "-o", "size=16m", "tmpfs"])
                .arg(folder.path())
                .status()
                .unwrap()
                .success()
        );
        Self(folder)
    }

    /// Starts the node again, with an empty state folder on this disk.
    pub fn hold_state_of(&self, node: &mut Node) {
        node.end(Signal::SIGTERM);
        fs::remove_dir_all(node.path("state")).unwrap();
        std::os::unix::fs::symlink(self.0.path(), node.path("state")).unwrap();
        node.start_again();
    }

    pub fn fill(&self) {
        let mut filler = fs::File::options()
            .append(true)
            .create(true)
            .open(self.0.path().join("filler"))
            .unwrap();
        while filler.write_all(&[0; 4096]).is_ok() {}
    }

    pub fn free(&self) {
        fs::write(self.0.path().join("filler"), "").unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount")
            .arg("--lazy")
            .arg(self.0.path())
            .status();
    }
}
