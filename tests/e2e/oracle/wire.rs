//! What crosses the network: seen by a tap in front of the stand-in, or answered by a scripted listener.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::support::oracle::{self, Mirror, PASSWORD};
use crate::support::pki::Pki;
use crate::support::{Need, Suite, assert_contains, assert_lacks, rowgate, serve, tests, wait_until};

const INTERRUPT: &str = "\0\0\0\x0b\x0c\0\0\0\x01\0\x03";
const ONE_ROW: &str = "SELECT 1 FROM dual";

pub fn register(suite: &mut Suite) {
    suite.add(
        &[Need::Feature("oracle")],
        tests![no_dsn_text_reaches_a_descriptor, names_what_a_listener_says],
    );
    suite.add(oracle::NEEDS, tests![reads_only_and_interrupts, follows_a_redirect, verifies_tls]);
}

/// Serves each connection on a thread, and gives the port.
fn listen(serve: impl Fn(TcpStream) -> io::Result<()> + Clone + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let serve = serve.clone();
            thread::spawn(move || serve(client));
        }
    });
    port
}

/// Answers a CONNECT with one packet.
fn scripted(kind: u8, body: Vec<u8>) -> u16 {
    listen(move |mut client| {
        client.read_exact(&mut [0; 8])?;
        client.write_all(&[&[0, 8 + body.len() as u8, 0, 0, kind, 0, 0, 0], &body[..]].concat())?;
        io::copy(&mut client, &mut io::sink()).map(drop)
    })
}

/// Gives a port that leads to `server`, and all that clients have sent to it.
fn tap(server: u16) -> (u16, impl Fn() -> String) {
    let sent = Arc::new(Mutex::new(Vec::new()));
    let record = sent.clone();
    let port = listen(move |mut client| {
        let mut server = TcpStream::connect(("127.0.0.1", server))?;
        let (mut answers, mut back) = (server.try_clone()?, client.try_clone()?);
        thread::spawn(move || io::copy(&mut answers, &mut back));
        let mut buffer = [0; 8192];
        while let count @ 1.. = client.read(&mut buffer)? {
            record.lock().unwrap().extend(&buffer[..count]);
            server.write_all(&buffer[..count])?;
        }
        server.shutdown(Shutdown::Both)
    });
    (port, move || String::from_utf8_lossy(&sent.lock().unwrap()).into_owned())
}

fn failure(dsn: &str) -> String {
    let error = serve(dsn, "").query(ONE_ROW).error();
    assert_lacks(&error, PASSWORD);
    error
}

fn no_dsn_text_reaches_a_descriptor() {
    let port = scripted(4, Vec::new());
    for (rest, expected) in [
        (format!("127.0.0.1:{port}/a)(SERVER=pooled"), "the service name must be"),
        (format!("127.0.0.1:{port}/?sid=a%29%28b%3Dc"), "the SID must be"),
        (format!("127.0.0.1)(x=y:{port}/a"), "the host must be"),
        (format!("127.0.0.1:{port}/a?wallet=x"), "unknown parameter"),
        (format!("127.0.0.1:{port}/a?sslmode=disable&protocol=tcps"), "both on and off"),
        (format!("127.0.0.1:{port}"), "names no service"),
    ] {
        assert_contains(&failure(&format!("oracle://scott:{PASSWORD}@{rest}")), expected);
    }
}

fn names_what_a_listener_says() {
    let accept =
        |version: u16, flags: u8| [&version.to_be_bytes()[..], &[0; 12], &[flags], &[0; 22]].concat();
    for (kind, body, expected) in [
        (4, b"\0\0\0\x1e(DESCRIPTION=(TMP=)(ERR=12514))".to_vec(), "knows no such service"),
        (2, accept(314, 0), "older than Oracle 12.1"),
        (2, accept(318, 0x10), "native network encryption"),
        (b'/', Vec::new(), "not Oracle's protocol"),
    ] {
        assert_contains(&failure(&oracle::dsn(scripted(kind, body))), expected);
    }
    let silent = listen(|mut client| io::copy(&mut client, &mut io::sink()).map(drop));
    let mut mcp = serve(&oracle::dsn(silent), "query_timeout = '1s'");
    mcp.query(ONE_ROW).error();
    mcp.finish().success();
}

fn reads_only_and_interrupts() {
    let mirror = Mirror::start(&[], &[]);
    let (port, sent) = tap(mirror.port);
    let slow = "SELECT pg_sleep(600) FROM dual";
    let mut mcp = serve(&oracle::dsn(port), "query_timeout = '10m'");
    let id = mcp.send_query(slow);
    wait_until("the server is working", || mirror.backend.running("pg_sleep") > 0);
    assert_contains(sent().split_once(slow).unwrap().0, "SET TRANSACTION READ ONLY");
    assert_lacks(&sent(), PASSWORD);
    mcp.cancel(id);
    wait_until("a cancel interrupts", || sent().contains(INTERRUPT));
    // There is one connection, so its thread was freed.
    assert_eq!(mcp.rows(ONE_ROW), "[[1]]");

    let mut mcp = serve(&oracle::dsn(port), "query_timeout = '6s'");
    assert_contains(&mcp.query(slow).error(), "query_timeout");
    wait_until("a timeout interrupts", || sent().matches(INTERRUPT).count() == 2);
}

fn follows_a_redirect() {
    let mirror = Mirror::start(&[], &[]);
    let address = format!("(ADDRESS=(PROTOCOL=TCP)(HOST=127.0.0.1)(PORT={}))", mirror.port);
    let (refusing, redirecting) =
        (scripted(4, Vec::new()), scripted(5, [&[0, address.len() as u8], address.as_bytes()].concat()));
    let dsn = oracle::dsn(redirecting).replace('@', &format!("@127.0.0.1:{refusing},"));
    assert_eq!(serve(&dsn, "").rows(ONE_ROW), "[[1]]");
    assert_contains(&failure(&mirror.dsn().replace(PASSWORD, "wrong")), "(login): ORA-01017");
}

fn verifies_tls() {
    let pki = Pki::new();
    pki.issue_server("server", &["localhost"]);
    let chain = pki.0.write("chain.crt", pki.0.read("server.crt") + &pki.0.read("root.crt"));
    let mirror = Mirror::start(&[], &[&chain, &pki.0.file("server.key")]);
    let (by_address, root) = (mirror.dsn(), pki.0.file("root.crt"));
    let by_name = by_address.replace("127.0.0.1", "localhost");
    let config = format!("[[sources]]\nname = 'db'\ndsn = '{by_name}?sslrootcert={root}'");
    assert_contains(&rowgate(&["check"]).config(&config).run().success(), "TLS 1.");
    assert_eq!(serve(&format!("{by_address}?sslmode=require"), "").rows(ONE_ROW), "[[1]]");
    assert_contains(&failure(&format!("{by_name}?protocol=tcps")), "no trusted authority");
    assert_contains(&failure(&format!("{by_address}?sslrootcert={root}")), "(TLS)");
}
