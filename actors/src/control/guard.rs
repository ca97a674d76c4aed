//! Keeps a guard process, which stops the motors if this one dies or freezes.
//!
//! The guard hears a beat before the motors start and then every [`BEAT_EVERY`], until they rest.
//! Beats come from the control thread, so they prove that it runs. Whenever the guard may have
//! acted, or may be unable to, the motion ends and the guard is replaced.

mod process;
mod wire;

use std::cell::{Cell, RefCell};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use std::time::Duration;

use actix::fut::wrap_future;
use actix::{Actor, AsyncContext, Context};
use tokio::io::AsyncReadExt;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use trundle_robot::MotorCommand;
use trundle_streams::Backoff;

pub use process::{Charge, stand_guard};

use super::{Interlock, MotorOutput};
use wire::{PATIENCE, Word};

const BEAT_EVERY: Duration = Duration::from_millis(40);
/// Time for SerialReader to write a stop, before the guard is told that the motors rest.
const REST_AFTER: Duration = Duration::from_millis(5);
/// Counted in beats and not in time, so that a pause of the node is not held against the guard.
const MOST_UNANSWERED: u32 = 12;
/// Time for a guard that has been let go to stop the motors and end by itself.
const END_WITHIN: Duration = Duration::from_millis(100);
const START_WITHIN: Duration = Duration::from_secs(10);

/// A second handle on the board's port, for as long as SerialReader has it open.
pub type SparePort = Rc<RefCell<Option<OwnedFd>>>;

/// Motors that turn only while a guard watches.
pub struct GuardedMotors {
    motors: Rc<dyn MotorOutput>,
    charge: Charge,
    port: SparePort,
    interlock: Interlock,
    child: RefCell<Option<Child>>,
    /// Present while a guard is on duty.
    socket: RefCell<Option<UnixStream>>,
    /// When the last beat left, while the guard expects another.
    beaten: Cell<Option<Instant>>,
    unanswered: Cell<u32>,
    /// When to tell the guard what.
    next: Cell<Option<(Instant, Word)>>,
    next_changed: Notify,
}

impl GuardedMotors {
    /// Motors that work once a [`Guard`] actor has started their guard.
    pub fn new(
        motors: Rc<dyn MotorOutput>,
        charge: Charge,
        port: SparePort,
        interlock: Interlock,
    ) -> Self {
        Self {
            motors,
            charge,
            port,
            interlock,
            child: RefCell::default(),
            socket: RefCell::default(),
            beaten: Cell::default(),
            unanswered: Cell::default(),
            next: Cell::default(),
            next_changed: Notify::new(),
        }
    }

    async fn keep_guard(self: Rc<Self>) {
        let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(2));
        loop {
            let began = Instant::now();
            match self.start_guard().await {
                Ok(answers) => self.keep_in_touch(answers).await,
                Err(error) => self.lose(format!("cannot start the guard process: {error}")),
            }
            if began.elapsed() > PATIENCE {
                backoff.reset();
            }
            sleep(backoff.next_delay()).await;
        }
    }

    async fn start_guard(&self) -> io::Result<tokio::net::UnixStream> {
        let began = Instant::now();
        while !self.old_guard_is_gone(began.elapsed() > END_WITHIN)? {
            sleep(REST_AFTER).await;
        }
        let (ours, theirs) = UnixStream::pair()?;
        // Unlike its path, this link leads to the running version even after an upgrade.
        let child = Command::new("/proc/self/exe")
            .arg0("trundle")
            .args(["guard", &self.charge.to_string()])
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .spawn()?;
        let pid = child.id();
        self.child.replace(Some(child));
        ours.set_nonblocking(true)?;
        let mut answers = tokio::net::UnixStream::from_std(ours.try_clone()?)?;
        timeout(START_WITHIN, answers.read_u8()).await??;
        self.unanswered.set(0);
        self.socket.replace(Some(ours));
        self.interlock.clear(format!("process {pid} is on duty"));
        Ok(answers)
    }

    /// Until it is, it could act on a later motion.
    fn old_guard_is_gone(&self, kill: bool) -> io::Result<bool> {
        let Some(child) = &mut *self.child.borrow_mut() else {
            return Ok(true);
        };
        if kill {
            child.kill()?;
        }
        Ok(child.try_wait()?.is_some())
    }

    async fn keep_in_touch(&self, mut answers: tokio::net::UnixStream) {
        let mut buffer = [0; 64];
        while self.is_guarded() {
            let next = self.next.get();
            let due = async {
                match next {
                    Some((due, _)) => sleep_until(due).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                () = self.next_changed.notified() => {}
                answer = answers.read(&mut buffer) => match answer {
                    Ok(1..) => self.unanswered.set(0),
                    _ => self.lose("the guard process ended".into()),
                },
                () = due => next.into_iter().for_each(|(_, word)| self.tell(word)),
            }
        }
    }

    fn tell(&self, word: Word) {
        let before = Instant::now();
        let sent = match &*self.socket.borrow() {
            Some(socket) => wire::send(socket, word, self.port.borrow().as_ref()),
            None => return,
        };
        // From before the last word to after this one, which no wait of the guard's can exceed.
        self.notice_pause();
        if !self.is_guarded() {
            return;
        }
        let beat = Some(before).filter(|_| word == Word::Beat);
        self.beaten.set(beat);
        self.schedule(beat.map(|beat| (beat + BEAT_EVERY, Word::Beat)));
        let unanswered = self.unanswered.replace(self.unanswered.get() + 1);
        if sent.is_err() || unanswered >= MOST_UNANSWERED {
            self.lose("the guard process does not answer".into());
        }
    }

    fn notice_pause(&self) {
        let pause = self.beaten.get().map(|beat| beat.elapsed());
        if let Some(pause) = pause.filter(|&pause| pause >= PATIENCE) {
            self.lose(format!(
                "the node stood still for {} ms, so the guard stopped the motors",
                pause.as_millis()
            ));
        }
    }

    fn schedule(&self, next: Option<(Instant, Word)>) {
        self.next.set(next);
        self.next_changed.notify_one();
    }

    fn is_guarded(&self) -> bool {
        self.socket.borrow().is_some()
    }

    fn lose(&self, why: String) {
        self.let_go();
        self.interlock.trip(why);
    }

    fn let_go(&self) {
        self.motors.set(MotorCommand::STOP);
        self.socket.take();
        self.beaten.take();
        self.schedule(None);
    }
}

impl MotorOutput for GuardedMotors {
    fn set(&self, command: MotorCommand) {
        let beating = matches!(self.next.get(), Some((_, Word::Beat)));
        if command.is_stop() {
            self.motors.set(command);
            if beating {
                self.schedule(Some((Instant::now() + REST_AFTER, Word::Rest)));
            }
            return;
        }
        if beating {
            self.notice_pause();
        } else {
            self.tell(Word::Beat);
        }
        if self.is_guarded() {
            self.motors.set(command);
        }
    }

    fn ready(&self) -> Result<(), String> {
        self.notice_pause();
        self.motors.ready().and(self.interlock.permit())
    }
}

pub struct Guard(Rc<GuardedMotors>);

impl Guard {
    pub fn new(motors: Rc<GuardedMotors>, ctx: &mut Context<Self>) -> Self {
        ctx.spawn(wrap_future(motors.clone().keep_guard()));
        Self(motors)
    }
}

impl Actor for Guard {
    type Context = Context<Self>;
}

/// The guard process ends by itself when its socket closes.
impl Drop for Guard {
    fn drop(&mut self) {
        self.0.let_go();
        self.0.interlock.suspend();
    }
}
