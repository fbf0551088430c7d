//! What servers send. The input is all that one says on a connection, from the login to a query's last row.

use std::io::{self, Write};
use std::net::{Shutdown, TcpListener};
use std::sync::{LazyLock, Mutex};
use std::thread;
use std::time::Duration;

use super::messages::is_json;
use crate::config::Config;
use crate::gateway::{Access, Call, Caller, Gateway, Query};
use crate::net::certificate::Certificate;
use crate::runtime;

/// For the next connection. Any further one is closed at once.
static SCRIPT: Mutex<Vec<u8>> = Mutex::new(Vec::new());

static PORT: LazyLock<u16> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a loopback port");
    let port = listener.local_addr().expect("a bound socket").port();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let script = std::mem::take(&mut *SCRIPT.lock().expect("no panic under the lock"));
            let _ = client
                .write_all(&script)
                .and_then(|()| client.shutdown(Shutdown::Write));
            let _ = io::copy(&mut client, &mut io::sink());
        }
    });
    port
});

pub fn certificate(input: &[u8]) -> bool {
    Certificate::parse(input).is_some_and(|certificate| {
        let _ = (
            certificate.end_point_hash(),
            certificate.has_short_rsa_key(),
            certificate.may_sign(),
        );
        certificate.common_name().is_some()
    })
}

pub fn postgres(input: &[u8]) -> bool {
    query(
        &format!(
            "postgresql://u:password@127.0.0.1:{}/db?sslmode=disable",
            *PORT
        ),
        input,
    )
}

pub fn tds(input: &[u8]) -> bool {
    query(
        &format!("sqlserver://u:password@127.0.0.1:{}?encrypt=disable", *PORT),
        input,
    )
}

#[cfg(feature = "mssql2000")]
pub fn tds71(input: &[u8]) -> bool {
    query(
        &format!(
            "sqlserver://u:password@127.0.0.1:{}?encrypt=disable&tds=7.1",
            *PORT
        ),
        input,
    )
}

fn query(dsn: &str, script: &[u8]) -> bool {
    *SCRIPT.lock().expect("no panic under the lock") = script.to_vec();
    let mut config = Config::load(None, &[dsn.into()]).expect("a valid DSN");
    // Longer than the fuzzer's own limit, so that a wait for a server that has hung up is a finding.
    config.sources[0].limits.query_timeout = Duration::from_secs(600);
    let gateway = Gateway::new(config, "fuzz").expect("a valid config");
    runtime::block_on(async {
        let caller = Caller::new(gateway.clone(), None);
        let query = Query {
            sql: "SELECT * FROM samples",
            ..Query::default()
        };
        let outcome = Call::audit(&caller, "query", async |call| {
            Access::open(call, None)?.read(query).await
        })
        .await;
        gateway.close().await;
        outcome
            .map(|table| crate::json::to_string(&table.into_result().compact()))
            .inspect(|text| assert!(is_json(text), "{text}"))
            .is_ok()
    })
}
