//! Simulated agents, all on one thread. Each has a connection and a token of its own, and no database.

use std::convert::Infallible;
use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use async_tungstenite::WebSocketStream;
use async_tungstenite::tungstenite::Message;
use async_tungstenite::tungstenite::protocol::WebSocketConfig;
use serde_json::{Value, json};
use smol::channel::{self, Sender};
use smol::future::{self, FutureExt};
use smol::io::AsyncWriteExt;
use smol::stream::StreamExt;
use smol::{LocalExecutor, Timer};

use crate::backoff::Backoff;
use crate::wire::{Address, Stream};

/// Gives [`rows_of`] the agent.
pub const USUAL: &str = "SELECT line, minutes FROM downtime";
/// Gives a megabyte.
pub const LARGE: &str = "SELECT drawing FROM parts";
/// The agent never reads or writes again.
pub const STALL: &str = "stall";
/// The agent sends heartbeats as fast as it can, and never dials again.
pub const FLOOD: &str = "flood";

/// The round trip to a distant site. It is waited for before the upgrade, the login, and each answer.
const ROUND_TRIP: Duration = Duration::from_millis(100);
/// These two are the defaults of `rowgate connect`.
const RECONNECT_DELAY: Duration = Duration::from_secs(5);
const HEARTBEAT: Duration = Duration::from_secs(30);
/// Between the first dials of two agents.
const RAMP: Duration = Duration::from_millis(3);
const BEAT: &str = r#"{"type":"heartbeat","payload":{"sources":1}}"#;

/// The simulated agents. Dropping it stops them.
pub struct Fleet {
    counts: Arc<Counts>,
    _running: Sender<Infallible>,
}

/// The fleet's links and failed dials, which all of its agents count together.
#[derive(Default)]
struct Counts {
    links: AtomicUsize,
    failures: AtomicUsize,
}

/// One simulated agent, which has no database.
struct Agent {
    id: String,
    hub: Address,
    counts: Arc<Counts>,
    /// The hub asks for a health check as soon as it has an agent online.
    is_online: bool,
}

/// A link to the hub, with or without TLS.
type Socket = WebSocketStream<Box<dyn Stream>>;

pub fn token_of(id: &str) -> String {
    format!("token-of-{id}")
}

pub fn rows_of(id: &str) -> [[usize; 2]; 2] {
    let number: usize = id
        .trim_start_matches(|c: char| !c.is_ascii_digit())
        .parse()
        .unwrap();
    [[1, number], [2, number * 7]]
}

impl Fleet {
    pub fn start(ids: Vec<String>, hub: Address) -> Self {
        let counts = Arc::<Counts>::default();
        let (_running, dropped) = channel::bounded(1);
        let shared = counts.clone();
        thread::spawn(move || {
            let executor = LocalExecutor::new();
            for (id, place) in ids.into_iter().zip(0..) {
                let agent = Agent {
                    id,
                    hub: hub.clone(),
                    counts: shared.clone(),
                    is_online: false,
                };
                executor.spawn(agent.run(RAMP * place)).detach();
            }
            smol::block_on(executor.run(dropped.recv()))
        });
        Self { counts, _running }
    }

    /// How often the hub has taken an agent online.
    pub fn links(&self) -> usize {
        self.counts.links.load(Ordering::Relaxed)
    }

    /// Dials that did not get that far.
    pub fn failures(&self) -> usize {
        self.counts.failures.load(Ordering::Relaxed)
    }
}

impl Agent {
    async fn run(mut self, mut wait: Duration) {
        let mut backoff = Backoff::new(RECONNECT_DELAY);
        loop {
            Timer::after(wait).await;
            let _ = self.link().await;
            wait = if std::mem::take(&mut self.is_online) {
                backoff.reset()
            } else {
                self.counts.failures.fetch_add(1, Ordering::Relaxed);
                backoff.count_failure()
            };
        }
    }

    async fn link(&mut self) -> Result<(), Box<dyn Error>> {
        let stream = self.hub.dial().await?;
        Timer::after(ROUND_TRIP).await;
        let config = Some(WebSocketConfig::default().read_buffer_size(1024));
        let (mut socket, _) =
            async_tungstenite::client_async_with_config("ws://127.0.0.1/ws/agent", stream, config)
                .await?;
        Timer::after(ROUND_TRIP).await;
        let login = json!({"agent_id": self.id, "token": token_of(&self.id), "version": "0", "hostname": self.id});
        send(&mut socket, json!({"type": "auth", "payload": login})).await?;
        let mut beats = Timer::interval_at(
            Instant::now() + HEARTBEAT.mul_f32(fastrand::f32()),
            HEARTBEAT,
        );
        loop {
            let beat = async { beats.next().await.and(None) };
            match beat.or(async { Some(socket.next().await) }).await {
                None => {
                    socket.send(Message::Ping(Vec::new().into())).await?;
                    send(&mut socket, BEAT).await?;
                }
                Some(Some(Ok(Message::Text(text)))) => {
                    self.answer(&mut socket, text.parse()?).await?
                }
                Some(Some(Ok(Message::Pong(_)))) => {}
                Some(_) => return Ok(()),
            }
        }
    }

    async fn answer(&mut self, socket: &mut Socket, message: Value) -> Result<(), Box<dyn Error>> {
        Timer::after(ROUND_TRIP).await;
        let id = &message["id"];
        let call = &message["payload"];
        let rows = match (
            message["type"].as_str(),
            call["params"]["arguments"]["query"].as_str(),
        ) {
            (Some("hello"), _) => return Ok(()),
            (Some("watch_catalog"), _) => {
                let source = |name| json!({"name": name, "engine": "mssql", "description": "x".repeat(80), "queries": true});
                let sources = ["db", "erp", "historian"].map(source);
                return send(
                    socket,
                    json!({"type": "catalog", "payload": {"sources": sources}}),
                )
                .await;
            }
            (Some("command"), _) => {
                let is_new = !std::mem::replace(&mut self.is_online, true);
                self.counts
                    .links
                    .fetch_add(is_new.into(), Ordering::Relaxed);
                let payload =
                    json!({"command_id": id, "data": {"metrics": {"memory_bytes": 5 << 20}}});
                return send(socket, json!({"type": "response", "payload": payload})).await;
            }
            (_, Some(USUAL)) => json!(rows_of(&self.id)).to_string(),
            (_, Some(LARGE)) => format!(r#"[[1,"{}"]]"#, "x".repeat(1 << 20)),
            (_, Some(STALL)) => future::pending().await,
            (_, Some(FLOOD)) => {
                // Whole frames, with a mask of zeros.
                let frames = [
                    &[0x81, 0x80 | BEAT.len() as u8, 0, 0, 0, 0],
                    BEAT.as_bytes(),
                ]
                .concat()
                .repeat(1000);
                while socket.get_mut().write_all(&frames).await.is_ok() {}
                future::pending().await
            }
            _ => panic!("the hub sent {message}"),
        };
        let table = format!(r#"{{"columns":["line","minutes"],"rows":{rows},"truncated":false}}"#);
        let reply = json!({"jsonrpc": "2.0", "id": call["id"], "result": {"content": [{"type": "text", "text": table}]}});
        send(
            socket,
            json!({"type": "mcp", "payload": reply, "reply_to": id}),
        )
        .await
    }
}

async fn send(socket: &mut Socket, message: impl ToString) -> Result<(), Box<dyn Error>> {
    Ok(socket.send(Message::text(message.to_string())).await?)
}
