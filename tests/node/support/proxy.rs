use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

/// What a [`Proxy`] does with bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Network {
    Open,
    /// Connections are closed, and new ones refused.
    Cut,
    /// Bytes wait, and pass once the network opens.
    Stalled,
    /// Bytes vanish, and the connections that lost some are closed once the network opens.
    BlackHole,
}

struct State {
    network: Network,
    sockets: Vec<TcpStream>,
}

/// A faulty network between a node and a port on loopback.
pub struct Proxy {
    pub port: u16,
    state: Arc<(Mutex<State>, Condvar)>,
}

impl Proxy {
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let state = Arc::new((
            Mutex::new(State {
                network: Network::Open,
                sockets: Vec::new(),
            }),
            Condvar::new(),
        ));
        let weak = Arc::downgrade(&state);
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Some(state) = weak.upgrade() else { return };
                let mut locked = state.0.lock().unwrap();
                if locked.network != Network::Cut
                    && let Ok(far) = TcpStream::connect(("127.0.0.1", target))
                {
                    for (from, to) in [(&near, &far), (&far, &near)] {
                        let (from, to, state) = (
                            from.try_clone().unwrap(),
                            to.try_clone().unwrap(),
                            state.clone(),
                        );
                        to.set_nodelay(true).unwrap();
                        thread::spawn(move || relay(from, to, &state));
                    }
                    locked.sockets.extend([near, far]);
                }
            }
        });
        Self { port, state }
    }

    /// A node's `[mqtt]` table, with the usual timeout.
    pub fn toml(&self) -> String {
        format!("[mqtt]\nurl = \"mqtt://127.0.0.1:{}\"\n", self.port)
    }

    pub fn set(&self, network: Network) {
        let mut state = self.state.0.lock().unwrap();
        if network == Network::Cut || state.network == Network::BlackHole {
            state
                .sockets
                .drain(..)
                .for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        }
        state.network = network;
        self.state.1.notify_all();
    }
}

fn relay(mut from: TcpStream, mut to: TcpStream, (state, changed): &(Mutex<State>, Condvar)) {
    let mut buffer = [0; 8192];
    loop {
        let count = from.read(&mut buffer).unwrap_or(0);
        let network = changed
            .wait_while(state.lock().unwrap(), |state| {
                state.network == Network::Stalled
            })
            .unwrap()
            .network;
        match (network, count) {
            (Network::BlackHole, 0) => return,
            (Network::BlackHole, _) => {}
            _ if count > 0 && to.write_all(&buffer[..count]).is_ok() => {}
            _ => return drop(to.shutdown(Shutdown::Both)),
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.set(Network::Cut);
    }
}
