//! A [`Robot`] in real time, behind a pty.

use std::fs::{self, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, poll};
use nix::pty::{PtyMaster, grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};
use trundle_robot::{Pose, Settings, Wheels};

use crate::{Fault, Options, Robot};

/// Bounds how long an unplug or a drop takes to be seen.
const LONGEST_WAIT: Duration = Duration::from_millis(20);

/// Runs a robot on its own thread until dropped.
pub struct Simulator {
    options: Options,
    world: Arc<Mutex<World>>,
    thread: Option<JoinHandle<()>>,
}

struct World {
    robot: Robot,
    started: Instant,
    /// Absent while unplugged.
    pty: Option<Arc<PtyMaster>>,
    port: PathBuf,
    running: bool,
}

impl Simulator {
    pub fn start(options: Options) -> io::Result<Self> {
        let world = World {
            robot: Robot::new(&options),
            started: Instant::now(),
            pty: None,
            port: PathBuf::new(),
            running: true,
        };
        let mut simulator = Self {
            options,
            world: Arc::new(Mutex::new(world)),
            thread: None,
        };
        simulator.replug()?;
        let world = Arc::clone(&simulator.world);
        simulator.thread = Some(
            thread::Builder::new()
                .name("simulator".into())
                .spawn(move || run(&world))?,
        );
        Ok(simulator)
    }

    /// The path to open: [`Options::link`] if given, or else the pty, which changes on a replug.
    pub fn port(&self) -> PathBuf {
        lock(&self.world).port.clone()
    }

    /// The settings of a node that drives this robot.
    pub fn settings(&self) -> Settings {
        self.options.settings(&self.port())
    }

    /// The same as a `[robot]` table, to which more keys can be appended.
    pub fn robot_toml(&self) -> String {
        self.options.robot_toml(&self.port())
    }

    /// Looks at or changes the robot as it is at this moment.
    pub fn with_robot<T>(&self, act: impl FnOnce(&mut Robot) -> T) -> T {
        act(&mut lock(&self.world).robot)
    }

    /// Where the robot really is.
    pub fn pose(&self) -> Pose {
        self.with_robot(|robot| robot.pose())
    }

    /// The duty on each motor, from −1 to 1.
    pub fn duty(&self) -> Wheels<f64> {
        self.with_robot(|robot| robot.duty())
    }

    pub fn inject(&self, fault: Fault) {
        self.with_robot(|robot| robot.inject(fault));
    }

    /// Ends every lasting fault.
    pub fn mend(&self) {
        self.with_robot(Robot::mend);
    }

    /// Pulls the cable: the port hangs up and vanishes, and the board loses power.
    pub fn unplug(&self) {
        let mut world = lock(&self.world);
        if world.pty.take().is_some() {
            world.robot.inject(Fault::Reset);
            if let Some(link) = &self.options.link {
                let _ = fs::remove_file(link);
            }
        }
    }

    /// Plugs a freshly started board in, on a new pty.
    pub fn replug(&self) -> io::Result<()> {
        self.unplug();
        let (pty, mut port) = open_pty()?;
        if let Some(link) = &self.options.link {
            // A link left by a simulator that was killed is replaced, but nothing else is.
            if link.is_symlink() && fs::read_link(link)?.parent() == port.parent() {
                fs::remove_file(link)?;
            }
            symlink(&port, link)?;
            port.clone_from(link);
        }
        let mut world = lock(&self.world);
        world.robot.inject(Fault::Reset);
        (world.pty, world.port) = (Some(Arc::new(pty)), port);
        Ok(())
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        self.unplug();
        lock(&self.world).running = false;
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

/// Locks the world and brings it up to the present.
fn lock(world: &Mutex<World>) -> MutexGuard<'_, World> {
    let mut world = world.lock().unwrap_or_else(PoisonError::into_inner);
    let now = world.started.elapsed();
    world.robot.advance(now);
    world
}

fn open_pty() -> io::Result<(PtyMaster, PathBuf)> {
    // Without O_CLOEXEC a child process would hold the pty open through an unplug.
    let master =
        posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC)?;
    grantpt(&master)?;
    unlockpt(&master)?;
    let path = PathBuf::from(ptsname_r(&master)?);
    make_raw(&path)?;
    Ok((master, path))
}

fn make_raw(path: &Path) -> io::Result<()> {
    let port = OpenOptions::new()
        .read(true)
        .custom_flags(OFlag::O_NOCTTY.bits())
        .open(path)?;
    let mut mode = tcgetattr(&port)?;
    cfmakeraw(&mut mode);
    Ok(tcsetattr(&port, SetArg::TCSANOW, &mode)?)
}

fn run(world: &Mutex<World>) {
    let mut incoming = [0; 1024];
    let mut outgoing = Vec::new();
    let mut received = 0;
    loop {
        let (pty, wait) = {
            let mut world = lock(world);
            if !world.running {
                return;
            }
            world.robot.receive(&incoming[..received]);
            outgoing.clear();
            world.robot.poll_transmit(&mut outgoing);
            let wait = world
                .robot
                .deadline()
                .saturating_sub(world.started.elapsed());
            (world.pty.clone(), wait.min(LONGEST_WAIT))
        };
        received = pty
            .and_then(|pty| exchange(&pty, &outgoing, &mut incoming, wait))
            .unwrap_or_else(|| {
                thread::sleep(wait);
                0
            });
    }
}

/// Sends, then waits up to `wait` for bytes. Returns `None` at once if nobody has the port open.
fn exchange(
    mut pty: &PtyMaster,
    outgoing: &[u8],
    incoming: &mut [u8],
    wait: Duration,
) -> Option<usize> {
    let mut watched = [PollFd::new(pty.as_fd(), PollFlags::POLLIN)];
    poll(&mut watched, 0_u8).ok()?;
    if !outgoing.is_empty() && !watched[0].revents()?.contains(PollFlags::POLLHUP) {
        // Like a UART, the board loses what the other end has no room for.
        let _ = pty.write(outgoing);
    }
    let millis = wait.as_micros().div_ceil(1000) as u16;
    if poll(&mut watched, millis).ok()? == 0 {
        return Some(0);
    }
    pty.read(incoming).ok().filter(|&length| length > 0)
}
