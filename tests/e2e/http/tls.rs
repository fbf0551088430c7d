//! HTTPS, with curl as the client.

use std::process::Command;

use super::{DEMO, PING};
use crate::support::device::host;
use crate::support::http::{self, Request, Server, Token};
use crate::support::pki::Pki;
use crate::support::{Need, Suite, assert_contains, assert_lacks, tests};

const CURL: Need = Need::Program("curl", "apt install curl");
const UNTRUSTED: i32 = 60;

pub fn register(suite: &mut Suite) {
    suite.add(
        &[http::NEEDS, &[CURL]].concat(),
        tests![a_reload_renews_the_certificate],
    );
}

fn a_reload_renews_the_certificate() {
    let old = Pki::new();
    let new = Pki::new();
    let token = Token::new();
    for pki in [&old, &new] {
        pki.issue_server("gate", &["127.0.0.1"]);
    }
    let plain = format!("{DEMO}{}", token.client("ada", &["*"]));
    let certificate = old.0.file("gate.crt");
    let key = old.0.file("gate.key");
    let config = format!("[http]\ntls_cert = '{certificate}'\ntls_key = '{key}'\n{plain}");
    let mut server = Server::with_config(&config);
    let url = format!("https://127.0.0.1:{}/mcp", server.port);
    let post = |trusted: &Pki, version: &str, body: &str| {
        let mut curl = Command::new("curl");
        curl.args([
            "-qsS",
            "--noproxy",
            "*",
            "-m",
            "60",
            "--cacert",
            &trusted.0.file("root.crt"),
        ]);
        host(curl.args([
            "--tls-max",
            version,
            "--oauth2-bearer",
            &token.text,
            "--json",
            body,
            &url,
        ]))
    };
    // Its answer takes several TLS records.
    let long = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"query_database",
        "arguments":{"query":"SELECT hex(zeroblob(7000)) FROM machines LIMIT 3"}}}"#;
    for version in ["1.2", "1.3"] {
        assert_eq!(
            post(&old, version, long)
                .success()
                .matches(&"0".repeat(14_000))
                .count(),
            3
        );
    }
    assert_lacks(&Request::get("/healthz").begin(server.port).rest(), "HTTP");

    // Halfway through a renewal, the key is not the certificate's.
    old.0.write("gate.crt", new.0.read("gate.crt"));
    assert!(!server.reload(&config));
    assert_contains(&post(&old, "1.3", PING).success(), "result");

    old.0.write("gate.key", new.0.read("gate.key"));
    assert!(server.reload(&config));
    assert_contains(&post(&new, "1.3", PING).success(), "result");
    post(&old, "1.3", PING).failure(UNTRUSTED);

    assert!(!server.reload(&plain));
    assert_contains(&server.daemon.log(), "takes a restart");
    assert_contains(&post(&new, "1.3", PING).success(), "result");
}
