use std::fs;
use std::net::{Ipv4Addr, TcpStream};
use std::process::{Child, Command, Stdio};
use std::thread;

use futures::channel::oneshot;
use mqtt5::broker::config::{StorageBackend, StorageConfig};
use mqtt5::broker::{BrokerConfig, MqttBroker};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use super::{free_port, wait_until};

/// A broker on loopback, which ends when this is dropped.
pub struct Broker {
    /// Open to anyone.
    pub port: u16,
    mosquitto: Option<(Child, TempDir)>,
    _stop_embedded: Option<oneshot::Sender<()>>,
}

impl Broker {
    /// One inside the test program, for tests that must need nothing but Rust.
    pub fn embedded() -> Self {
        let config = BrokerConfig::new()
            .with_bind_address((Ipv4Addr::LOCALHOST, 0))
            .with_storage(StorageConfig::new().with_backend(StorageBackend::Memory))
            .with_max_packet_size(1 << 20);
        let (stop, stopped) = oneshot::channel();
        let (bound, port) = std::sync::mpsc::channel();
        thread::spawn(move || {
            actix::System::new().block_on(async {
                let mut broker = MqttBroker::with_config(config).await.unwrap();
                bound.send(broker.local_addr().unwrap().port()).unwrap();
                tokio::select! { _ = broker.run() => {}, _ = stopped => {} }
            });
        });
        Self {
            port: port.recv().unwrap(),
            mosquitto: None,
            _stop_embedded: Some(stop),
        }
    }

    pub fn mosquitto() -> Self {
        Self::mosquitto_with("")
    }

    /// `more` follows the open listener in Mosquitto's config, and may add listeners.
    pub fn mosquitto_with(more: &str) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let config = format!(
            "per_listener_settings true\nuser root\nset_tcp_nodelay true\nmax_queued_messages 0\n\
             listener {port} 127.0.0.1\nallow_anonymous true\n{more}\n"
        );
        fs::write(folder.path().join("mosquitto.conf"), config).unwrap();
        Self {
            port,
            mosquitto: Some((launch(&folder, port), folder)),
            _stop_embedded: None,
        }
    }

    /// A node's `[mqtt]` table. A busy test machine can pause for longer than the usual timeout.
    pub fn toml(&self) -> String {
        format!(
            "[mqtt]\nurl = \"mqtt://127.0.0.1:{}\"\nlink_timeout = \"20s\"\n",
            self.port
        )
    }

    pub fn signal(&self, signal: Signal) {
        kill(
            Pid::from_raw(self.mosquitto.as_ref().unwrap().0.id() as i32),
            signal,
        )
        .unwrap();
    }

    /// Ends Mosquitto with `signal`, and starts it again on the same port.
    pub fn restart(&mut self, signal: Signal) {
        self.signal(signal);
        let (child, folder) = self.mosquitto.as_mut().unwrap();
        child.wait().unwrap();
        *child = launch(folder, self.port);
    }
}

fn launch(folder: &TempDir, port: u16) -> Child {
    let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
    let mut mosquitto = Command::new("mosquitto");
    mosquitto
        .env("PATH", path)
        .arg("-c")
        .arg(folder.path().join("mosquitto.conf"));
    let child = mosquitto
        .stderr(Stdio::null())
        .spawn()
        .expect("Mosquitto is installed");
    wait_until("Mosquitto to listen", || {
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    child
}

impl Drop for Broker {
    fn drop(&mut self) {
        if let Some((child, _)) = &mut self.mosquitto {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
