//! The node's HTTP server, on a thread of its own.

mod commands;
mod graph;
mod guard;
mod live;
mod page;
mod recordings;
mod socket;
mod status;
mod streams;
mod token;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::rc::Rc;
use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::middleware::from_fn;
use actix_web::{App, HttpResponse, HttpServer, web};
use anyhow::Context;
use serde_json::json;
use socket2::{SockRef, TcpKeepalive};
use trundle_actors::analytics::Taps;
use trundle_actors::command::{CommandPort, Estop};
use trundle_actors::monitor::{Monitor, Status};
use trundle_actors::recording::Folder;

use crate::config::Config;
use graph::SharedGraph;
use guard::Guard;
pub use guard::HostName;
use live::Seats;
use socket::Hello;
pub use token::read as read_token;

pub const DEFAULT_PORT: u16 = 8080;
const MAX_CONNECTIONS: usize = 256;
/// How long a connection may stay open to a client that has gone, or that takes nothing.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

/// What the server reads from and sends to.
pub struct Ports {
    pub monitor: Monitor,
    pub commands: CommandPort,
    pub taps: Taps,
    pub estop: Estop,
}

/// An open port that nothing answers on yet.
pub struct Listener {
    socket: TcpListener,
    guard: Guard,
    hello: Hello,
    recordings: Folder,
}

/// A running server.
pub struct Server {
    pub address: SocketAddr,
}

/// Opens the port. A robot does not refuse to run over a port that its owner never asked for.
pub fn bind(config: &Config, monitor: &Monitor) -> anyhow::Result<Option<Listener>> {
    let chosen = config.http.listen;
    let address = chosen.unwrap_or((Ipv4Addr::LOCALHOST, DEFAULT_PORT).into());
    let mut guard = Guard::new(address.ip(), &config.http.hosts);
    guard.token = token::choose(config, guard.is_exposed(), monitor)?;
    let advice = || format!("cannot listen on {address}; choose another with `listen` in [http]");
    match TcpListener::bind(address).with_context(advice) {
        Err(error) if chosen.is_none() => {
            monitor
                .check("http", Status::Ok)
                .degraded(format!("{error:#}"));
            Ok(None)
        }
        socket => socket.map(|socket| {
            Some(Listener {
                socket,
                guard,
                hello: Hello::new(config),
                recordings: config.recordings(),
            })
        }),
    }
}

pub fn serve(listener: Listener, ports: Ports) -> anyhow::Result<Server> {
    let Listener {
        socket,
        guard,
        hello,
        recordings,
    } = listener;
    let address = socket.local_addr()?;
    if let Err(error) = tune(&SockRef::from(&socket)) {
        tracing::warn!("cannot set the options of HTTP's socket: {error}");
    }
    let guard = web::Data::new(guard);
    let seats = web::Data::new(Seats::new(&ports.monitor));
    let ports = web::Data::new(ports);
    // The guard stands before every route, and wants the token for all that it does not know as public.
    let app = move || {
        App::new()
            .app_data(guard.clone())
            .app_data(ports.clone())
            .app_data(seats.clone())
            .app_data(web::ThinData(hello.clone()))
            .app_data(web::ThinData(Rc::<SharedGraph>::default()))
            .app_data(web::Data::new(recordings.clone()))
            .wrap(from_fn(guard::admit))
            .wrap(guard::headers())
            .route("/health", web::get().to(status::health))
            .route("/metrics", web::get().to(status::metrics))
            .route("/api/cmd/{command}", web::post().to(commands::post))
            .route("/api/recordings", web::get().to(recordings::list))
            .route(
                "/api/recordings/{name}",
                web::get().to(recordings::download),
            )
            .route(
                "/api/recordings/{name}",
                web::head().to(recordings::download),
            )
            .route("/api/graph", web::get().to(graph::get))
            .route("/api/streams/{name}", web::get().to(streams::get))
            .route("/api/ws", web::get().to(socket::open))
            .default_service(web::to(page::get))
    };
    let server = HttpServer::new(app)
        .workers(1)
        .max_connections(MAX_CONNECTIONS)
        .tcp_nodelay(true)
        // Or a client that has left a quiet stream would keep its seat.
        .h1_allow_half_closed(false)
        .disable_signals();
    actix::spawn(server.listen(socket)?.run());
    tracing::info!("listening on http://{address}");
    Ok(Server { address })
}

/// Sets what every connection inherits.
fn tune(socket: &SockRef) -> std::io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        // The kernel would otherwise hold megabytes of old records for each slow client.
        socket.set_tcp_notsent_lowat(16 << 10)?;
        socket.set_tcp_user_timeout(Some(ABANDONED_AFTER))?;
    }
    let probe_every = ABANDONED_AFTER / 4;
    socket.set_tcp_keepalive(
        &TcpKeepalive::new()
            .with_time(probe_every)
            .with_interval(probe_every),
    )
}

/// Every error has the shape of a refused command.
fn refusal(status: StatusCode, why: &str) -> HttpResponse {
    HttpResponse::build(status).json(json!({"ok": false, "error": why}))
}
