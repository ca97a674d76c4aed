//! Connects to PostgreSQL, and inserts each batch with one statement.

use std::net::IpAddr;

use futures::FutureExt;
use futures::future::RemoteHandle;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_postgres::config::SslMode;
use tokio_postgres::{Config, Error, NoTls, Statement};
use trundle_analytics::Problem;
use url::Url;

use super::PostgresSink;
use crate::Message;
use crate::connector::address::{Address, unescaped};
use crate::connector::delivery::{Deliver, Failure};
use crate::connector::table::{FieldType, Kind, Table};
use crate::connector::{Client, Destination, with_causes};

/// The protocol's SSLRequest: its length, and then 1234 and 5679.
const ASK_FOR_TLS: [u8; 8] = [0, 0, 0, 8, 0x04, 0xD2, 0x16, 0x2F];
const COLUMNS: &str = "SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass($1)";

impl PostgresSink {
    pub fn destination(&self) -> Result<Destination, Problem> {
        let url = self.url.url(["postgres", "postgresql"])?;
        if url.username().is_empty() {
            let why = "name the user, as in postgres://user@host/database";
            return Err(Problem::new(["url"], why));
        }
        let mut login = Config::new();
        login
            .user(unescaped(url.username()))
            .dbname(unescaped(url.path().trim_start_matches('/')))
            .application_name("trundle")
            // TLS has begun by the time that the library gets the socket.
            .ssl_mode(SslMode::Disable);
        if let Some(password) = &self.password {
            login.password(password.read("password")?.reveal());
        } else if let Some(password) = url.password() {
            login.password(unescaped(password));
        }
        let secure = wants_tls(&url)?.unwrap_or(self.ca_file.is_some() || !is_loopback(&url));
        Ok(Destination::new(Postgres {
            address: Address::new(&url, 5432, secure, self.ca_file.as_deref())?,
            login,
            table: Table::new(&self.table, &self.columns, self.forward)?,
        }))
    }
}

fn wants_tls(url: &Url) -> Result<Option<bool>, Problem> {
    url.query_pairs()
        .try_fold(None, |_, (key, value)| match (&*key, &*value) {
            ("sslmode", "disable") => Ok(Some(false)),
            ("sslmode", "require" | "verify-ca" | "verify-full") => Ok(Some(true)),
            _ => Err(Problem::new(
                ["url"],
                "the url's one option is sslmode, which is disable or require",
            )),
        })
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or("").trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

struct Postgres {
    address: Address,
    login: Config,
    table: Table,
}

struct Session {
    client: tokio_postgres::Client,
    insert: Statement,
    /// Dropping it closes the socket.
    connection: RemoteHandle<Result<(), Error>>,
}

fn type_of(kind: Kind) -> &'static str {
    match kind {
        Kind::Field(FieldType::Number) => "double precision",
        Kind::Field(FieldType::Text) => "text",
        Kind::Field(FieldType::Boolean) => "boolean",
        Kind::Count => "bigint",
        Kind::Time => "timestamptz",
        Kind::Json => "jsonb",
    }
}

/// A query that makes rows out of one array of text for each column.
fn rows(table: &Table) -> String {
    let cell = |((_, kind), n): (&(String, Kind), usize)| match kind {
        Kind::Time => format!("to_timestamp(unnest(${n}::text[])::numeric / 1000)"),
        _ => format!("unnest(${n}::text[])::{}", type_of(*kind)),
    };
    let cells: Vec<_> = table.columns.iter().zip(1..).map(cell).collect();
    format!("SELECT {}", cells.join(", "))
}

fn explain(error: Error) -> String {
    match error.as_db_error() {
        Some(error) => error.message().into(),
        None => with_causes(&error),
    }
}

impl Client for Postgres {
    type Link = Session;

    fn place(&self) -> String {
        self.address.to_string()
    }

    async fn connect(&self) -> Result<Session, String> {
        let mut socket = self.address.connect_plainly().await?;
        if self.address.tls.is_some() {
            let asked = socket.write_all(&ASK_FOR_TLS).await;
            let answer = asked.and(socket.read_u8().await);
            if answer.map_err(|error| error.to_string())? != b'S' {
                return Err(
                    "the server has no TLS; to do without, end the url with ?sslmode=disable"
                        .into(),
                );
            }
        }
        let socket = self.address.secure(socket).await?;
        let opened = self.login.connect_raw(socket, NoTls).await;
        let (client, connection) = opened.map_err(explain)?;
        let (task, connection) = connection.remote_handle();
        actix::spawn(task);

        let table = &self.table;
        let prepare = async {
            // Asking first lets a user who may only insert use a table made by another.
            let has = client.query(COLUMNS, &[&table.name]).await?;
            let has: Vec<String> = has.iter().map(|column| column.get(0)).collect();
            for statement in table.preparation(&has, type_of) {
                client.execute(&statement, &[]).await?;
            }
            client.prepare(&table.insert(&rows(table))).await
        };
        Ok(Session {
            insert: prepare.await.map_err(explain)?,
            client,
            connection,
        })
    }
}

impl Deliver for Postgres {
    async fn send(&self, session: &mut Session, batch: &[Message]) -> Result<(), Failure> {
        let mut columns = vec![Vec::with_capacity(batch.len()); self.table.columns.len()];
        for message in batch {
            for (column, value) in columns.iter_mut().zip(self.table.row(message)?) {
                column.push(match value {
                    Value::Null => None,
                    Value::String(text) => Some(text),
                    value => Some(value.to_string()),
                });
            }
        }
        match session.client.execute_raw(&session.insert, &columns).await {
            Ok(_) => Ok(()),
            Err(error) => match error.code().and_then(|state| state.code().get(..2)) {
                // The classes of bad data, a broken constraint and a value that is too large.
                Some("22" | "23" | "54") => Err(Failure::Refused(explain(error))),
                _ => Err(Failure::Down(explain(error))),
            },
        }
    }

    async fn idle(&self, session: &mut Session) -> String {
        let error = (&mut session.connection).await.err();
        error.map_or("the server closed the connection".into(), explain)
    }
}
