//! A port without `[[clients]]` needs the token that rowgate keeps in a file.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::thread;

use super::{DEMO, PING};
use crate::support::http::{ANONYMOUS, NEEDS, Request, Server, Token};
use crate::support::{
    MODERN, Need, Rowgate, Scratch, Suite, assert_contains, assert_lacks, free_port, rowgate, tests,
};

const FILE: &str = ".config/rowgate/serve-http.token";

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            the_token_is_made_once_and_never_logged,
            servers_that_start_together_agree_on_it,
            a_file_that_others_can_read_or_guess_is_refused,
            an_account_without_a_home_folder_has_other_places,
            no_reload_opens_the_port_by_accident,
        ],
    );
    suite.add(
        &[NEEDS, &[Need::Feature("hub")]].concat(),
        tests![a_hub_has_a_token_of_its_own],
    );
    suite.add(
        &[NEEDS, &[Need::Feature("relay")]].concat(),
        tests![an_agent_runs_on_without_a_token_file],
    );
}

fn serve_at(home: &Scratch) -> Rowgate {
    rowgate(&["serve", "-t", "http"]).env("HOME", home.path())
}

fn status(server: &Server, token: Option<&Token>) -> u16 {
    Request::post("/mcp", PING)
        .token(token)
        .send(server.port)
        .status
}

fn the_token_is_made_once_and_never_logged() {
    let home = Scratch::new();
    let start =
        || Server::start(serve_at(&home).config(&format!("{DEMO}[logging]\nlevel = 'debug'")));
    let server = start();
    let token = Token::in_file(&home.file(FILE));
    assert_eq!(
        fs::metadata(home.file(FILE)).unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_eq!(
        fs::read_dir(home.file(".config/rowgate")).unwrap().count(),
        1
    );
    for stranger in [None, Some(&Token::new())] {
        assert_eq!(status(&server, stranger), 401);
        let refusal = Request::get("/metrics")
            .token(stranger)
            .send(server.port)
            .expect(401);
        assert_lacks(&refusal.body, &token.text);
    }
    Request::get("/healthz").send(server.port).expect(200);
    assert_eq!(server.mcp(Some(&token), MODERN).rows("SELECT 1"), "[[1]]");
    assert_eq!(server.metric(Some(&token), "rowgate_denials_total"), 4.0);
    let log = server.daemon.log();
    assert_contains(&log, &home.file(FILE));
    assert_contains(&log, "Authorization: Bearer");
    assert_lacks(&log, &token.text[3..]);
    drop(server);
    assert_eq!(status(&start(), Some(&token)), 200);
}

fn servers_that_start_together_agree_on_it() {
    let home = Scratch::new();
    let commands = [(); 6].map(|()| serve_at(&home).args(&["demo:"]));
    let starts = commands.map(|command| thread::spawn(|| Server::start(command)));
    let servers = starts.map(|start| start.join().unwrap());
    let token = Token::in_file(&home.file(FILE));
    assert_eq!(
        servers
            .each_ref()
            .map(|server| status(server, Some(&token))),
        [200; 6]
    );
}

fn a_file_that_others_can_read_or_guess_is_refused() {
    let good = Token::new().text;
    for (content, mode, problem) in [
        (&*good, 0o644, "open to other users"),
        (&good, 0o640, "open to other users"),
        (&good, 0o602, "open to other users"),
        ("", 0o600, "32 characters"),
        ("secret", 0o600, "32 characters"),
    ] {
        let home = Scratch::new();
        let file = home.write(FILE, content);
        fs::set_permissions(&file, Permissions::from_mode(mode)).unwrap();
        let error = serve_at(&home)
            .args(&["--listen", "0", "demo:"])
            .run()
            .failure(2);
        assert_contains(&error, problem);
        assert_contains(&error, &file);
        assert_lacks(&error, &good);
        assert_eq!(home.read(FILE), content);
    }
}

fn an_account_without_a_home_folder_has_other_places() {
    let files = Scratch::new();
    // Not even root can make a folder in a file.
    let no_home = files.write("no-home", "");
    let homeless = || rowgate(&["serve", "-t", "http"]).env("HOME", &no_home);
    let error = homeless()
        .args(&["--listen", "0", "demo:"])
        .run()
        .failure(2);
    assert_contains(&error, "token_file");

    let config = files.write("etc/rowgate.toml", DEMO);
    let named = format!(
        "[http]\ntoken_file = '{}'\n{DEMO}",
        files.file("named/token")
    );
    for (command, file) in [
        (homeless().args(&["-c", &config]), "etc/serve-http.token"),
        (
            homeless()
                .env("STATE_DIRECTORY", files.file("state"))
                .args(&["demo:"]),
            "state/serve-http.token",
        ),
        (homeless().config(&named), "named/token"),
    ] {
        let server = Server::start(command);
        assert_eq!(
            status(&server, Some(&Token::in_file(&files.file(file)))),
            200,
            "{file}"
        );
    }
}

fn no_reload_opens_the_port_by_accident() {
    let mut server = Server::anonymous(DEMO);
    let file = server.daemon.home.file(FILE);
    assert_eq!(status(&server, None), 200);
    assert!(!fs::exists(&file).unwrap());

    assert!(server.reload(DEMO));
    let first = Token::in_file(&file);
    assert_eq!(
        [status(&server, None), status(&server, Some(&first))],
        [401, 200]
    );

    fs::set_permissions(&file, Permissions::from_mode(0o644)).unwrap();
    assert!(server.reload(DEMO));
    assert_eq!(
        [status(&server, None), status(&server, Some(&first))],
        [401, 401]
    );

    fs::remove_file(&file).unwrap();
    assert!(server.reload(DEMO));
    let second = Token::in_file(&file);
    assert_eq!(
        [
            status(&server, Some(&first)),
            status(&server, Some(&second))
        ],
        [401, 200]
    );

    let ada = Token::new();
    assert!(server.reload(&format!("{ANONYMOUS}{DEMO}{}", ada.client("ada", &["*"]))));
    assert_eq!(
        [None, Some(&second), Some(&ada)].map(|token| status(&server, token)),
        [401, 401, 200]
    );
    for config in [DEMO.to_owned(), format!("{ANONYMOUS}{DEMO}")] {
        assert!(server.reload(&config));
        assert_eq!(
            [None, Some(&second), Some(&ada)].map(|token| status(&server, token)),
            [401; 3]
        );
    }
}

fn a_hub_has_a_token_of_its_own() {
    let home = Scratch::new();
    let _server = Server::start(serve_at(&home).args(&["demo:"]));
    let hub = Server::start(rowgate(&["hub"]).env("HOME", home.path()).config(""));
    let of_serve = Token::in_file(&home.file(FILE));
    let own = Token::in_file(&home.file(&FILE.replace("serve", "hub")));
    let pages = ["/", "/status.json", "/metrics"].map(Request::get);
    for request in pages.into_iter().chain([Request::post("/mcp", PING)]) {
        let statuses = [None, Some(&of_serve), Some(&own)]
            .map(|it| request.clone().token(it).send(hub.port).status);
        assert_eq!(statuses, [401, 401, 200]);
    }
}

fn an_agent_runs_on_without_a_token_file() {
    let relay = format!("ws://127.0.0.1:{}/ws/agent", free_port());
    let connect = || rowgate(&["connect", "-s", &relay, "-t", "token", "-r", "0"]);
    let agent = Server::start(connect().config(DEMO));
    Request::get("/metrics").send(agent.port).expect(401);
    agent.metrics(Some(&Token::in_file(
        &agent.daemon.home.file(&FILE.replace("serve", "connect")),
    )));

    let agent =
        Server::start(connect().config(&format!("[http]\ntoken_file = 'rowgate.toml/x'\n{DEMO}")));
    assert_contains(&agent.daemon.log(), "only /healthz");
    Request::get("/healthz").send(agent.port).expect(200);
    Request::get("/metrics").send(agent.port).expect(401);
}
