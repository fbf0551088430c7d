//! What a REST source sends and tolerates, against a scripted server that records each request.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::json;

use crate::api::{call, serve};
use crate::support::{
    LEGACY, Mcp, Need, Suite, assert_contains, assert_lacks, rowgate, tests, wait_until,
};

pub fn register(suite: &mut Suite) {
    suite.add(
        &[Need::Feature("rest")],
        tests![
            reads_swagger_2_and_keeps_digits,
            a_parameter_stays_a_value,
            the_key_stays_on_its_origin,
            caps_and_decodes_answers,
            says_when_an_answer_is_one_page,
            encoding_decides_both_ways,
            a_long_answer_keeps_to_the_budget,
            a_write_is_sent_once,
            cancel_and_timeout_close_the_socket,
        ],
    );
}

const KEY: &str = "mes-key-0123456789";
const SPEC: &str = include_str!("../fixtures/api/swagger.json");

/// The last segment of a path says how it answers.
#[derive(Clone)]
struct Server {
    port: u16,
    log: Arc<Mutex<String>>,
}

impl Server {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            port: listener.local_addr().unwrap().port(),
            log: Arc::default(),
        };
        let shared = server.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = shared.clone();
                let mut stream = BufReader::new(stream);
                thread::spawn(move || while server.answer(&mut stream).is_some() {});
            }
        });
        server
    }

    fn dsn(&self) -> String {
        format!(
            "rest://127.0.0.1:{}/v1?apiKey={KEY}&header_X-Site=izmir",
            self.port
        )
    }

    fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    fn answer(&self, stream: &mut BufReader<TcpStream>) -> Option<()> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            stream.read_line(&mut head).ok().filter(|&read| read > 0)?;
        }
        let length = head
            .lines()
            .find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        stream.read_exact(&mut body).ok()?;
        self.log.lock().unwrap().extend([
            &*head,
            &*body.escape_ascii().to_string().replace("\\\"", "\""),
            "\n",
        ]);

        let out = stream.get_mut();
        let mut send = |status: &str, body: &[u8]| {
            write!(
                out,
                "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n",
                body.len()
            )
            .ok()?;
            out.write_all(if head.starts_with("HEAD") { b"" } else { body })
                .ok()
        };
        let moved = |to: &str| format!("307 Moved\r\nLocation: {to}");
        match head.split([' ', '?']).nth(1)?.rsplit('/').next()? {
            "openapi.json" => send("404 Not Found", b""),
            "swagger.json" => send("200 OK", format!("\u{feff}{SPEC}").as_bytes()),
            "near" => send(&moved("plain"), b""),
            "up" => send(&moved("/v1/../admin"), b""),
            "circle" => send(&moved("circle"), b""),
            "denied" => send("401 Unauthorized", b"not for this key"),
            "long" => send("200 OK", &[b'a'; 100_000]),
            "fails" => send("500 Oops", &[b'e'; 100_000]),
            "turkish" => send(
                "200 OK\r\nContent-Type: text/plain; charset=windows-1254",
                b"a\xf0\xfd",
            ),
            "image" => send("200 OK\r\nContent-Type: image/png", b"\x89P"),
            "unlabelled" => send(
                "200 OK\r\nContent-Type: application/json",
                b"[\"a\xf0\xfd\"]",
            ),
            "linked" => send(
                "200 OK\r\nLink: <?page=1>; rel=\"first\", <?page=2>; rel=\"next\"",
                b"[1]",
            ),
            "cursor" => send("200 OK", br#"{"items":[1],"meta":{"next_cursor":"abc"}}"#),
            "last" => send(
                "200 OK",
                br#"{"items":[1],"has_more":false,"next":"2030-05-06","nextPage":null}"#,
            ),
            "large" => send(
                "200 OK",
                format!("[{}1]", r#"{"a":1},"#.repeat(500_000)).as_bytes(),
            ),
            "cut" => None,
            "endless" => {
                out.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok()?;
                loop {
                    out.write_all(&[b' '; 1 << 16]).ok()?;
                }
            }
            "silent" => {
                drop(out.read_to_end(&mut Vec::new()));
                self.log.lock().unwrap().push_str("hung up\n");
                None
            }
            name => match name.strip_prefix("port") {
                Some(port) => send(&moved(&format!("http://127.0.0.1:{port}/v1/do/plain")), b""),
                None => send("200 OK", br#"{"n": 0.10000000000000000001}"#),
            },
        }
    }
}

fn reads_swagger_2_and_keeps_digits() {
    let server = Server::start();
    let mut mcp = serve(&server.dsn(), "readonly = false");
    let listed = mcp.call("list_procedures", json!({})).ok();
    assert_lacks(&listed, "odd");
    assert_lacks(&listed, "serial");
    let answer = call(
        &mut mcp,
        "read",
        json!({"id": "a", "tags": ["x,y", "z"], "X-Trace": 7}),
    );
    assert_eq!(answer.rows(), r#"[[{"n":0.10000000000000000001},200]]"#);
    assert_eq!(
        call(&mut mcp, "head_do_id", json!({"id": "a"})).rows(),
        "[[null,200]]"
    );
    call(
        &mut mcp,
        "write",
        json!(r#"{"id":"a","amount":12345678901234567890.10,"parent":null}"#),
    )
    .ok();
    for sent in [
        "GET /v1/do/a?tags=x%2Cy,z ",
        "X-Trace: 7\r",
        r#"{"amount":12345678901234567890.10,"parent":null}"#,
    ] {
        assert_contains(&server.log(), sent);
    }
    let config = format!("[[sources]]\nname = \"api\"\ndsn = \"{}\"", server.dsn());
    let report = rowgate(&["check"]).config(&config).run().success();
    assert_contains(&report, "Old MES, 3 operations");
    assert_contains(&report, "4 of the operations cannot be called");
}

fn a_parameter_stays_a_value() {
    let server = Server::start();
    let mut mcp = serve(&server.dsn(), "");
    for id in [
        "..",
        ".",
        "",
        "../admin",
        "a/b",
        "..\\admin",
        "%2e%2e",
        "a%2Fb",
        "%252e%252e",
        "..;",
        "a\r\nb",
    ] {
        assert_contains(
            &call(&mut mcp, "read", json!({"id": id})).error(),
            "refused: id goes into",
        );
    }
    let split = call(
        &mut mcp,
        "read",
        json!({"id": "a", "X-Trace": "a\r\nX-Site: other"}),
    );
    assert_contains(&split.error(), "refused: X-Trace");
    for name in [
        "Authorization",
        "Host",
        "x_site",
        "X-HTTP-Method-Override",
        "_method",
    ] {
        assert_contains(
            &call(&mut mcp, "read", json!({"id": "a", name: "b"})).error(),
            "has no parameter",
        );
    }
    assert_lacks(&server.log(), "/do");
    call(
        &mut mcp,
        "read",
        json!({"id": "1.5..2 100%", "tags": "&_method=PUT"}),
    )
    .ok();
    assert_contains(
        &server.log(),
        "GET /v1/do/1.5..2%20100%25?tags=%26_method%3DPUT ",
    );
}

fn the_key_stays_on_its_origin() {
    let server = Server::start();
    let other = Server::start();
    let dsn = format!(
        "{}&specURL=http://127.0.0.1:{}/swagger.json",
        server.dsn(),
        other.port
    );
    let proxy = format!("http://127.0.0.1:{}", other.port);
    let command = rowgate(&["serve", &dsn])
        .env("http_proxy", &proxy)
        .env("ALL_PROXY", &proxy);
    let mut mcp = Mcp::start(command, LEGACY);
    call(&mut mcp, "read", json!({"id": "near"})).ok();
    for id in [&format!("port{}", other.port), "up"] {
        assert_contains(
            &call(&mut mcp, "read", json!({"id": id})).error(),
            "outside http://127.0.0.1",
        );
    }
    assert_contains(
        &call(&mut mcp, "read", json!({"id": "circle"})).error(),
        "more than 5 times",
    );
    assert_contains(&server.log(), KEY);
    assert_lacks(&server.log(), "admin");
    assert_contains(&other.log(), "GET /swagger.json");
    for private in [KEY, "izmir", "/do/"] {
        assert_lacks(&other.log(), private);
    }
}

fn caps_and_decodes_answers() {
    let server = Server::start();
    let mut mcp = serve(&server.dsn(), "");
    let mut read = |id| call(&mut mcp, "read", json!({"id": id}));
    assert_contains(&read("endless").error(), "max_row_bytes");
    assert_contains(&read("long").rows(), "a…[cut from 100000 bytes]");
    assert_contains(
        &read("long").ok(),
        "max_cell_bytes (16384). Ask for less with the operation's",
    );
    let failure = read("fails").error();
    assert_contains(&failure, "API error 500: eee");
    assert!(failure.len() < 9000);
    assert_contains(&read("denied").error(), "API error 401: not for this key");
    assert_eq!(read("turkish").rows(), r#"[["ağı",200]]"#);
    assert_eq!(read("image").rows(), r#"[["0x8950",200]]"#);
    assert_eq!(server.log().matches("/denied").count(), 1);
}

fn says_when_an_answer_is_one_page() {
    let server = Server::start();
    let mut mcp = serve(&server.dsn(), "");
    for (id, sign) in [("linked", "Link header"), ("cursor", "next_cursor")] {
        let answer = call(&mut mcp, "read", json!({"id": id})).json();
        assert_eq!(answer["truncated"], true);
        assert_contains(&answer["warnings"].to_string(), sign);
    }
    assert_lacks(
        &call(&mut mcp, "read", json!({"id": "last"})).ok(),
        "warnings",
    );
}

fn encoding_decides_both_ways() {
    let server = Server::start();
    let replaced = call(
        &mut serve(&server.dsn(), ""),
        "read",
        json!({"id": "unlabelled"}),
    )
    .json();
    assert_eq!(replaced["rows"][0][0], json!(["a\u{fffd}\u{fffd}"]));
    assert_contains(&replaced["warnings"].to_string(), "`encoding`");

    let mut mcp = serve(&server.dsn(), "encoding = 'windows-1254'\nreadonly = false");
    let decoded = call(
        &mut mcp,
        "read",
        json!({"id": "unlabelled", "tags": ["ş%C5"]}),
    );
    assert_eq!(decoded.rows(), r#"[[["ağı"],200]]"#);
    assert_lacks(&decoded.ok(), "warnings");
    assert_eq!(
        call(&mut mcp, "read", json!({"id": "image"})).rows(),
        r#"[["0x8950",200]]"#
    );
    call(&mut mcp, "write", json!({"id": "ğ", "amount": "ı"})).ok();
    for sent in [
        "?tags=%FE%25C5 ",
        "POST /v1/do/%F0 ",
        r#"{"amount":"\xfd"}"#,
    ] {
        assert_contains(&server.log(), sent);
    }
    assert_contains(
        &call(&mut mcp, "read", json!({"id": "я"})).error(),
        "has no 'я'",
    );
}

fn a_long_answer_keeps_to_the_budget() {
    let server = Server::start();
    let mut mcp = serve(&server.dsn(), "");
    call(&mut mcp, "read", json!({"id": "plain"})).ok();
    let before = mcp.peak_kib();
    assert_contains(
        &call(&mut mcp, "read", json!({"id": "large"})).ok(),
        "cut from 4000003 bytes",
    );
    call(&mut mcp, "read", json!({"id": "endless"})).error();
    let grown = mcp.peak_kib() - before;
    println!("rest: an answer of 4 MB adds {grown} KiB");
    assert!(grown < 10 << 10, "{grown} KiB");
}

fn a_write_is_sent_once() {
    let server = Server::start();
    let mut mcp = serve(&server.dsn(), "readonly = false");
    for (id, advice) in [
        ("cut", "check before"),
        ("near", "never sent twice"),
        ("denied", "401"),
    ] {
        call(&mut mcp, "read", json!({"id": "plain"})).ok();
        assert_contains(&call(&mut mcp, "write", json!({"id": id})).error(), advice);
    }
    assert_eq!(server.log().matches("POST ").count(), 3);
}

fn cancel_and_timeout_close_the_socket() {
    let server = Server::start();
    let arguments = json!({"procedure_name": "read", "params": {"id": "silent"}});
    let mut mcp = serve(&server.dsn(), "query_timeout = \"10m\"");
    let id = mcp.send_call("execute_procedure", arguments.clone());
    wait_until("the request arrives", || server.log().contains("/silent"));
    mcp.cancel(id);
    wait_until("the socket closes", || server.log().contains("hung up"));

    let mut mcp = serve(&format!("{}&timeout=2", server.dsn()), "");
    assert_contains(
        &mcp.call("execute_procedure", arguments).error(),
        "timed out after 2s",
    );
    wait_until("the socket closes", || {
        let log = server.log();
        log.matches("hung up").count() == log.matches("/silent").count()
    });
}
