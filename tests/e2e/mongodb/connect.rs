use std::io::Read;
use std::net::TcpListener;
use std::sync::mpsc;
use std::thread;

use serde_json::json;

use crate::relay_protocol::{error, needs, rows, run_sql};
use crate::support::mongodb::{self, Database, PASSWORD, Server};
use crate::support::pki::Pki;
use crate::support::relay::Relay;
use crate::support::{
    Need, Scratch, Suite, assert_contains, assert_lacks, free_port, rowgate, serve, tests,
    wait_until,
};

const SETUP: &str = "db.c.insert_one({'_id': 1})";
const QUERY: &str = r#"{"collection":"c"}"#;
const ROWS: &str = r#"[[{"_id":1}]]"#;

pub fn register(suite: &mut Suite) {
    suite.add(
        &[Need::Feature("mongodb")],
        tests![a_bad_dsn_is_explained_without_its_secrets],
    );
    suite.add(
        &needs(mongodb::NEEDS),
        tests![only_a_trusted_source_discovers_a_replica_set],
    );
    suite.add(
        mongodb::NEEDS,
        tests![
            a_reader_logs_in_with_either_scram,
            a_wrong_password_is_tried_once,
            tls_is_verified,
        ],
    );
}

fn a_bad_dsn_is_explained_without_its_secrets() {
    for (rest, advice) in [
        ("", "names no database"),
        ("/d?authMechanism=MONGODB-AWS", "authMechanism must be"),
        ("/d?authMechanism=MONGODB-OIDC", "authMechanism must be"),
        (
            "/d?authMechanismProperties=AWS_SESSION_TOKEN:zq81",
            "not supported",
        ),
        ("/d?proxyPassword=zq81", "not supported"),
        ("/d?tlsCertificateKeyFilePassword=zq81", "not supported"),
        ("/d?tls=maybe", "true or false"),
        ("/d", "cannot connect (TCP)"),
    ] {
        let error = serve(
            &format!("mongodb://u:zq81@127.0.0.1:{}{rest}", free_port()),
            "",
        )
        .query(QUERY)
        .error();
        assert_contains(&error, advice);
        assert_lacks(&error, "zq81");
    }
}

fn a_reader_logs_in_with_either_scram() {
    let db = mongodb::database(&format!(
        "{SETUP}\ndb.command('createUser', 'reader', pwd='p@ß:1', roles=['read'])"
    ));
    let dsn = |account: &str, options: &str| {
        format!(
            "mongodb://{account}@127.0.0.1:{}/{}{options}",
            db.port, db.name
        )
    };
    for options in [
        "?authMechanism=SCRAM-SHA-1",
        "?AUTHMECHANISM=SCRAM-SHA-256&w=majority&socketTimeoutMS=9",
    ] {
        assert_eq!(serve(&dsn("reader:p%40ß:1", options), "").rows(QUERY), ROWS);
    }
    let files = Scratch::new();
    let mut mcp = serve(
        &dsn("reader:old", ""),
        &format!("password_file = '{}'", files.write("pw", "p@ß:1\n")),
    );
    assert_contains(
        &mcp.call("describe_table", json!({"table_name": "c"})).ok(),
        r#""_id""#,
    );

    let check = |dsn: &str| {
        rowgate(&["check"])
            .config(&format!("[[sources]]\nname = 'm'\ndsn = '{dsn}'"))
            .run()
            .success()
    };
    assert_contains(&check(&db.dsn()), "the account can write");
    let report = check(&dsn("reader:p%40ß:1", ""));
    assert_contains(&report, "MongoDB 8");
    assert_lacks(&report, "can write");
}

fn a_wrong_password_is_tried_once() {
    let server = Server::start(&[]);
    let db = Database::new(server.port, SETUP);
    let mut mcp = serve(&db.dsn().replace(PASSWORD, "zq81"), "");
    let calls = [mcp.send_query(QUERY), mcp.send_query(QUERY)];
    for error in calls.map(|id| mcp.answer(id).error()) {
        assert_contains(&error, "cannot connect (login)");
        assert_lacks(&error, "zq81");
    }
    mcp.finish();
    assert_eq!(server.log().matches("Failed to authenticate").count(), 1);
}

fn tls_is_verified() {
    let pki = Pki::new();
    pki.issue_server("server", &["localhost"]);
    pki.issue_client("reader", "reader");
    let file = |name: &str| {
        let [certificate, key] = ["crt", "key"].map(|kind| pki.0.read(&format!("{name}.{kind}")));
        pki.0.write(&format!("{name}.pem"), certificate + &key)
    };
    let own = file("server");
    let client = file("reader");
    let root = pki.0.file("root.crt");
    let lenient = "--tlsAllowConnectionsWithoutCertificates";
    let server = Server::start(&[
        "--tlsMode",
        "allowTLS",
        "--tlsCertificateKeyFile",
        &own,
        "--tlsCAFile",
        &root,
        lenient,
    ]);
    let user = "client['$external'].command('createUser', 'CN=reader', roles=[{'role': 'read', 'db': db.name}])";
    let db = Database::new(server.port, &format!("{SETUP}\n{user}"));
    let by_name = db.dsn().replace("127.0.0.1", "localhost");
    let x509 = format!(
        "mongodb://localhost:{}/{}?authMechanism=MONGODB-X509",
        db.port, db.name
    );
    for dsn in [
        format!("{by_name}&tls=true&tlsCAFile={root}"),
        format!("{}&ssl=true&tlsInsecure=true", db.dsn()),
        format!("{x509}&tlsCAFile={root}&tlsCertificateKeyFile={client}"),
    ] {
        assert_eq!(serve(&dsn, "").rows(QUERY), ROWS, "{dsn}");
    }
    assert_contains(
        &serve(&format!("{by_name}&tls=true"), "")
            .query(QUERY)
            .error(),
        "point tlsCAFile at",
    );
    assert_contains(
        &serve(&format!("{}&tlsCAFile={root}", db.dsn()), "")
            .query(QUERY)
            .error(),
        "(TLS)",
    );
}

fn only_a_trusted_source_discovers_a_replica_set() {
    let files = Scratch::new();
    let server = Server::start(&[
        "--replSet",
        "plant",
        "--keyFile",
        &files.write("key", "sharedkey"),
    ]);
    let (member, visits) = silent_member();
    let add_member = format!(
        "config = client.admin.command('replSetGetConfig')['config']
config['members'].append({{'_id': 1, 'host': '{member}', 'votes': 0, 'priority': 0}})
client.admin.command('replSetReconfig', config, force=True)"
    );
    let db = Database::new(server.port, &format!("{SETUP}\n{add_member}"));
    let dsn = format!(
        "{}&replicaSet=plant&readPreference=secondaryPreferred&readConcernLevel=local",
        db.dsn()
    );

    for keys in ["accept_sources = true", "allow_hosts = ['127.0.0.1']"] {
        let (mut relay, _agent) = Relay::with_agent(&format!("[relay]\n{keys}"));
        let mut ask = |dsn: &str| {
            let payload = json!({"sources": [{"name": "m", "dsn": dsn}]});
            relay.send(json!({"id": "s", "type": "config_sync", "payload": payload}));
            run_sql(&mut relay, "m", QUERY)
        };
        assert_eq!(
            rows(ask(&dsn.replace("127.0.0.1", "localhost")))[0]["document"],
            json!({"_id": 1})
        );
        assert_contains(&error(ask("mongodb+srv://localhost/d")), "no SRV record");
        if keys.starts_with("allow_hosts") {
            assert_contains(&error(ask(&format!("mongodb://{member}/d"))), "allow_hosts");
        }
    }
    assert!(
        visits.try_recv().is_err(),
        "a confined source went to a member that it does not name"
    );

    let mut mcp = serve(
        &dsn.replace('@', &format!("@127.0.0.1:{},", free_port())),
        "",
    );
    wait_until("the member is discovered", || {
        mcp.rows(QUERY) == ROWS && visits.try_recv().is_ok()
    });
    let other = format!("{}&replicaSet=other&serverSelectionTimeoutMS=500", db.dsn());
    assert_contains(
        &serve(&other, "").query(QUERY).error(),
        "no server fits replicaSet",
    );
}

/// An address that reports each greeting from rowgate. The server calls there too.
fn silent_member() -> (String, mpsc::Receiver<()>) {
    let listener = TcpListener::bind("127.0.0.2:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (report, visits) = mpsc::channel();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut length = [0; 4];
            let mut greeting = Vec::new();
            if stream.read_exact(&mut length).is_ok() {
                stream
                    .take(u64::from(u32::from_le_bytes(length)) - 4)
                    .read_to_end(&mut greeting)
                    .ok();
            }
            if String::from_utf8_lossy(&greeting).contains("rowgate\0") {
                report.send(()).ok();
            }
        }
    });
    (address, visits)
}
