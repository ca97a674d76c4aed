//! The running graph: actors, edges and streams, with their counters.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use actix_web::{HttpResponse, web};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};
use trundle_actors::command::{Origin, Request};

use super::Ports;

const FRESH_FOR: Duration = Duration::from_millis(480);
/// Health is needed most when Analytics is stuck, so `streams` is then null.
const STREAMS_WITHIN: Duration = Duration::from_secs(2);

pub async fn get(ports: web::Data<Ports>) -> HttpResponse {
    HttpResponse::Ok().json(describe(&ports).await)
}

async fn describe(ports: &Ports) -> Value {
    let reply = ports.commands.submit(Request {
        name: "streams".into(),
        payload: "{}".into(),
        origin: Origin::Http,
        retained: false,
    });
    let reply = timeout(STREAMS_WITHIN, reply).await.ok();
    json!({
        "health": ports.monitor.health(),
        "edges": ports.monitor.edges(),
        "streams": reply.and_then(|mut reply| reply.details.remove("streams")),
    })
}

/// The graph as a message that all sockets share, so that more of them cost the node no more.
#[derive(Default)]
pub struct SharedGraph {
    latest: RefCell<Option<(Instant, Rc<str>)>>,
    is_refreshing: Cell<bool>,
}

impl SharedGraph {
    /// The message and when it was made, if it is fresh. Otherwise a later call will have one.
    pub fn fresh(self: &Rc<Self>, ports: &web::Data<Ports>) -> Option<(Instant, Rc<str>)> {
        let latest = self.latest.borrow().clone();
        let fresh = latest.filter(|(made, _)| made.elapsed() < FRESH_FOR);
        if fresh.is_none() && !self.is_refreshing.replace(true) {
            let (shared, ports) = (self.clone(), ports.clone());
            actix::spawn(async move {
                let mut graph = describe(&ports).await;
                graph["type"] = "graph".into();
                let message = graph.to_string().into();
                shared.latest.replace(Some((Instant::now(), message)));
                shared.is_refreshing.set(false);
            });
        }
        fresh
    }
}
