//! The node's HTTP server, on a thread of its own.

mod commands;
mod guard;
mod status;
mod token;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use actix_web::http::StatusCode;
use actix_web::middleware::from_fn;
use actix_web::{App, HttpResponse, HttpServer, web};
use anyhow::Context;
use serde_json::json;
use trundle_actors::command::CommandPort;
use trundle_actors::monitor::{Monitor, Status};

use crate::config::Config;
use guard::Guard;

pub const DEFAULT_PORT: u16 = 8080;
const MAX_CONNECTIONS: usize = 256;

/// An open port that nothing answers on yet.
pub struct Listener {
    socket: TcpListener,
    guard: Guard,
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
        socket => socket.map(|socket| Some(Listener { socket, guard })),
    }
}

pub fn serve(
    listener: Listener,
    monitor: &Monitor,
    commands: &CommandPort,
) -> anyhow::Result<Server> {
    let Listener { socket, guard } = listener;
    let address = socket.local_addr()?;
    let guard = web::Data::new(guard);
    let monitor = web::Data::new(monitor.clone());
    let commands = web::Data::new(commands.clone());
    // The guard stands before every route, and wants the token for all that it does not know as public.
    let app = move || {
        App::new()
            .app_data(guard.clone())
            .app_data(monitor.clone())
            .app_data(commands.clone())
            .wrap(from_fn(guard::admit))
            .wrap(guard::headers())
            .route("/health", web::get().to(status::health))
            .route("/metrics", web::get().to(status::metrics))
            .route("/api/cmd/{command}", web::post().to(commands::post))
            .default_service(web::to(async || {
                refusal(
                    StatusCode::NOT_FOUND,
                    "no endpoint has this path and method",
                )
            }))
    };
    let server = HttpServer::new(app)
        .workers(1)
        .max_connections(MAX_CONNECTIONS)
        .disable_signals();
    actix::spawn(server.listen(socket)?.run());
    tracing::info!("listening on http://{address}");
    Ok(Server { address })
}

/// Every error has the shape of a refused command.
fn refusal(status: StatusCode, why: &str) -> HttpResponse {
    HttpResponse::build(status).json(json!({"ok": false, "error": why}))
}
