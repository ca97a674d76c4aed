use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use super::{wait_for, wait_until};

/// The binary under test: the one just built, unless `TRUNDLE_BIN` names another.
pub fn trundle() -> Command {
    Command::new(std::env::var_os("TRUNDLE_BIN").unwrap_or(env!("CARGO_BIN_EXE_trundle").into()))
}

/// Makes the command that runs the binary.
type Program = dyn Fn() -> Command + Send + Sync;

/// `trundle run`, in a folder of its own. It is killed when this is dropped.
pub struct Node {
    child: Child,
    /// Such as `http://127.0.0.1:4321`.
    pub url: String,
    folder: TempDir,
    program: Box<Program>,
}

impl Node {
    /// The node `r1`. `config` has every table but `[node]` and `[http]`.
    pub fn start(config: &str) -> Self {
        Self::start_in(TempDir::new().unwrap(), config, &[])
    }

    /// `folder` is its working directory, and its state goes to `state` in there.
    pub fn start_in(folder: TempDir, config: &str, environment: &[(&str, &str)]) -> Self {
        let environment: Vec<_> = environment
            .iter()
            .map(|&(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
        Self::start_as(folder, config, move || {
            let mut command = trundle();
            command.envs(environment.clone());
            command
        })
    }

    /// Runs `program` in place of the plain binary.
    pub fn start_as(
        folder: TempDir,
        config: &str,
        program: impl Fn() -> Command + Send + Sync + 'static,
    ) -> Self {
        let head = "[node]\nid = \"r1\"\nstate_dir = \"state\"\nallow_fault_injection = true\n\
                    [http]\nlisten = \"127.0.0.1:0\"\n";
        fs::write(folder.path().join("node.toml"), format!("{head}{config}")).unwrap();
        let (child, url) = launch(folder.path(), program());
        Self {
            child,
            url,
            folder,
            program: Box::new(program),
        }
    }

    /// A path in its working directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    /// The guard's process, once one is on duty.
    pub fn guard(&self) -> Pid {
        wait_for("a guard", || {
            let health = self.health();
            let detail = health["checks"]["guard"]["detail"].as_str()?;
            let pid = detail.strip_prefix("process ")?.split(' ').next()?;
            pid.parse().ok().map(Pid::from_raw)
        })
    }

    #[track_caller]
    pub fn wait_for_log(&self, words: &str) {
        wait_until(&format!("the log to say {words:?}"), || {
            self.log().contains(words)
        });
    }

    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_for("the node to exit", || self.child.try_wait().unwrap())
    }

    pub fn end(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.wait_for_exit()
    }

    /// Starts it again, with the same config and state, after it has exited.
    pub fn start_again(&mut self) {
        (self.child, self.url) = launch(self.folder.path(), (self.program)());
    }

    /// The status code and the body.
    pub fn get(&self, path: &str) -> (u16, String) {
        let request = ureq::get(format!("{}{path}", self.url))
            .config()
            .http_status_as_error(false)
            .proxy(None)
            .build();
        let mut response = request.call().unwrap();
        (
            response.status().as_u16(),
            response.body_mut().read_to_string().unwrap(),
        )
    }

    pub fn health(&self) -> Value {
        serde_json::from_str(&self.get("/health").1).unwrap()
    }

    #[track_caller]
    pub fn wait_for_status(&self, status: &str) -> Value {
        wait_for(&format!("health to be {status}"), || {
            Some(self.health()).filter(|health| health["status"] == status)
        })
    }

    /// Waits until one of health's reasons has these words, and gives that health.
    #[track_caller]
    pub fn wait_for_reason(&self, words: &str) -> Value {
        wait_for(&format!("health to say {words:?}"), || {
            Some(self.health()).filter(|health| health["reasons"].to_string().contains(words))
        })
    }

    /// The sum of the series whose lines begin with `trundle_<series>`.
    pub fn metric(&self, series: &str) -> f64 {
        let (text, prefix) = (self.get("/metrics").1, format!("trundle_{series}"));
        let lines = text.lines().filter(|line| line.starts_with(&prefix));
        lines
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    #[track_caller]
    pub fn wait_for_more(&self, series: &str, more: u32) {
        let target = self.metric(series) + f64::from(more);
        wait_until(&format!("{series} to grow"), || {
            self.metric(series) >= target
        });
    }
}

fn launch(folder: &Path, mut command: Command) -> (Child, String) {
    let log = folder.join("log");
    command
        .args(["run", "--config", "node.toml"])
        .current_dir(folder);
    let mut child = command.stderr(File::create(&log).unwrap()).spawn().unwrap();
    let url = wait_for("the node to listen", || {
        let exited = child.try_wait().unwrap().is_some();
        let log = fs::read_to_string(&log).unwrap();
        assert!(!exited, "the node exited:\n{log}");
        Some(
            log.split_once("listening on ")?
                .1
                .split_once('\n')?
                .0
                .to_owned(),
        )
    });
    (child, url)
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("the node's log:\n{}", self.log());
        }
    }
}
