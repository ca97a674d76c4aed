//! The node's HTTP server, on a thread of its own.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use actix_web::http::StatusCode;
use actix_web::{App, HttpResponse, HttpServer, web};
use anyhow::Context;
use trundle_actors::monitor::{Monitor, Status};

use crate::config::HttpConfig;
use crate::logging;

pub const DEFAULT_PORT: u16 = 8080;

/// A running server.
pub struct Server {
    pub address: SocketAddr,
}

/// Opens the port. A robot does not refuse to run over a port that its owner never asked for.
pub fn bind(config: &HttpConfig, monitor: &Monitor) -> anyhow::Result<Option<TcpListener>> {
    let address = config
        .listen
        .unwrap_or((Ipv4Addr::LOCALHOST, DEFAULT_PORT).into());
    let advice = || format!("cannot listen on {address}; choose another with `listen` in [http]");
    match TcpListener::bind(address).with_context(advice) {
        Err(error) if config.listen.is_none() => {
            monitor
                .check("http", Status::Ok)
                .degraded(format!("{error:#}"));
            Ok(None)
        }
        listener => listener.map(Some),
    }
}

pub fn serve(listener: TcpListener, monitor: &Monitor) -> anyhow::Result<Server> {
    let address = listener.local_addr()?;
    let monitor = web::Data::new(monitor.clone());
    let app = move || {
        App::new()
            .app_data(monitor.clone())
            .route("/health", web::get().to(health))
            .route("/metrics", web::get().to(metrics))
    };
    let server = HttpServer::new(app)
        .workers(1)
        .max_connections(256)
        .disable_signals();
    actix::spawn(server.listen(listener)?.run());
    tracing::info!("listening on http://{address}");
    Ok(Server { address })
}

async fn health(monitor: web::Data<Monitor>) -> HttpResponse {
    let health = monitor.health();
    let failing = health.status == Status::Failing;
    HttpResponse::build(if failing {
        StatusCode::SERVICE_UNAVAILABLE
    } else {
        StatusCode::OK
    })
    .json(health)
}

async fn metrics(monitor: web::Data<Monitor>) -> HttpResponse {
    monitor.set_total(
        "log_lines_dropped",
        "Log lines that stderr did not take",
        &[],
        logging::dropped_lines(),
    );
    HttpResponse::Ok()
        .content_type("application/openmetrics-text; version=1.0.0; charset=utf-8")
        .body(monitor.metrics())
}
