//! Flags, the token, the agent's id, and what a service manager sees.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;

use super::{DEMO, assert_serves};
use crate::support::relay::{NEEDS, Relay, TOKEN};
use crate::support::{
    PATIENCE, Scratch, Suite, assert_contains, assert_lacks, free_port, rowgate, tests,
};

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            takes_coremcps_flags_and_durations,
            wrong_usage_names_the_remedy_and_never_the_token,
            the_token_comes_from_a_flag_the_config_or_the_environment,
            a_token_file_is_read_at_each_attempt,
            a_generated_id_survives_a_restart_with_nothing_written,
            a_signal_closes_the_link_cleanly,
            tells_systemd_that_it_is_ready_and_alive,
            the_link_file_exists_while_the_link_is_up,
        ],
    );
}

fn takes_coremcps_flags_and_durations() {
    let mut relay = Relay::start();
    let flags = [
        "--token=a=b",
        "--agent-id",
        "line-3",
        "--max-reconnect=0",
        "--reconnect-delay=1m30s",
    ];
    let _agent = rowgate(&["connect", "--server", &relay.url])
        .args(&flags)
        .daemon();
    let auth = relay.accept();
    assert_eq!(auth["payload"]["token"], "a=b");
    assert_eq!(auth["payload"]["agent_id"], "line-3");

    let nobody = format!("ws://127.0.0.1:{}", free_port());
    let once = |time| {
        rowgate(&[
            "connect",
            "-s",
            &nobody,
            "-t",
            TOKEN,
            "-r",
            "1",
            "--command-timeout",
            time,
        ])
    };
    for time in [
        "0", "0s", "1.5h", "1h2m3.5s", "300ms", "250us", "250µs", "900ns", "0.5s",
    ] {
        assert_contains(&once(time).run().failure(1), "giving up");
    }
    for time in ["5", "-1s", "soon", "", "25h"] {
        assert_contains(&once(time).run().failure(2), "such as 5s");
    }
}

fn wrong_usage_names_the_remedy_and_never_the_token() {
    let url = &format!("ws://127.0.0.1:{}/?key={TOKEN}", free_port());
    let cases: [(&[&str], &str); 12] = [
        (&["-t", TOKEN], "--server"),
        (&["-s", url], "token_file"),
        (&["-s", url, "-t", ""], "token_file"),
        (&["-s", url, TOKEN], "Unrecognized"),
        (&["-s", url, "-a", "-t", TOKEN], "Unrecognized"),
        (&["-s", url, "-t", "old", "-t", TOKEN], "duplicate"),
        (&["-s", url, &format!("-t{TOKEN}")], "Unrecognized"),
        (&["-s", url, &format!("--tokn={TOKEN}")], "--tokn"),
        (
            &["-s", &url.replace("ws:", "http:"), "-t", TOKEN],
            "wss://HOST",
        ),
        (
            &["-s", &format!("wss://me:{TOKEN}@127.0.0.1"), "-t", TOKEN],
            "no user or password",
        ),
        (&["-s", "wss://127.0.0.1:99999", "-t", TOKEN], "wss://HOST"),
        (
            &["-s", "ws://relay..invalid", "-t", TOKEN],
            "allow_plaintext",
        ),
    ];
    for (flags, remedy) in cases {
        let complaint = rowgate(&["connect"]).args(flags).run().failure(2);
        assert_contains(&complaint, remedy);
        assert_lacks(&complaint, TOKEN);
    }
    let log = rowgate(&["connect", "-s", url, "-t", TOKEN, "-r", "1"])
        .env("ROWGATE_LOG", "debug")
        .run();
    assert_lacks(&log.failure(1), TOKEN);
}

fn the_token_comes_from_a_flag_the_config_or_the_environment() {
    let mut relay = Relay::start();
    for (flags, key, expected) in [
        (&["-t", "tok-flag"][..], "token_file = 'token'", "tok-flag"),
        (&[], "token_file = 'token'", "tok-file"),
        (&[], "token_env = 'MINE'", "tok-named"),
        (&[], "token = 'tok-inline'", "tok-inline"),
        (&[], "", "tok-default"),
    ] {
        let agent = rowgate(&["connect"])
            .args(flags)
            .config(&format!(
                "{DEMO}[relay]\nserver = '{}'\nagent_id = 'press'\n{key}",
                relay.url
            ))
            .file("token", "\u{feff}tok-file\r\n")
            .env("MINE", "tok-named")
            .env("ROWGATE_RELAY_TOKEN", "tok-default")
            .env("ROWGATE_LOG", "debug")
            .daemon();
        let auth = relay.accept();
        assert_eq!(auth["payload"]["token"], expected);
        assert_eq!(auth["payload"]["agent_id"], "press");
        assert_serves(&mut relay);
        assert_lacks(&agent.log(), "tok-");
    }
}

fn a_token_file_is_read_at_each_attempt() {
    let mut relay = Relay::start();
    let secrets = Scratch::new();
    let config = format!("[relay]\ntoken_file = '{}'", secrets.file("token"));
    let mut agent = rowgate(&["connect", "-s", &relay.url, "-r", "0", "-d", "10ms"])
        .config(&config)
        .daemon();
    agent.wait_for_log("cannot be read");
    secrets.write("token", "first");
    assert_eq!(relay.accept()["payload"]["token"], "first");
    secrets.write("token", "second");
    relay.close(1008, "");
    assert_eq!(relay.accept()["payload"]["token"], "second");
}

fn a_generated_id_survives_a_restart_with_nothing_written() {
    let mut relay = Relay::start();
    let [first, second] = [(); 2].map(|()| {
        let mut agent = relay.agent().daemon();
        let id = relay.accept()["payload"]["agent_id"]
            .as_str()
            .unwrap()
            .to_owned();
        assert_eq!(agent.stop(), Some(0));
        assert_eq!(
            agent.home.path().read_dir().unwrap().count(),
            1,
            "only the test's own log"
        );
        id
    });
    assert_eq!(first, second);
    assert_eq!(first.rsplit_once('-').unwrap().1.len(), 8, "{first}");
}

fn a_signal_closes_the_link_cleanly() {
    for signal in ["TERM", "INT"] {
        let (mut relay, mut agent) = Relay::with_agent(DEMO);
        assert_serves(&mut relay);
        agent.signal(signal);
        assert_eq!(relay.close_code(), 1000);
        assert_eq!(agent.stop(), Some(0));
    }
    let nobody = format!("ws://127.0.0.1:{}", free_port());
    let mut waiting = rowgate(&["connect", "-s", &nobody, "-t", TOKEN, "-d", "5m"]).daemon();
    waiting.wait_for_log("trying again");
    assert_eq!(waiting.stop(), Some(0));
}

fn tells_systemd_that_it_is_ready_and_alive() {
    let folder = Scratch::new();
    let path = folder.file("notify");
    for (name, address) in [
        (path.clone(), SocketAddr::from_pathname(&path)),
        (format!("@{path}"), SocketAddr::from_abstract_name(&path)),
    ] {
        let systemd = UnixDatagram::bind_addr(&address.unwrap()).unwrap();
        systemd.set_read_timeout(Some(PATIENCE)).unwrap();
        let hear = |state: &str| {
            let mut buffer = [0; 128];
            let mut heard = (0..1000).map(|_| {
                systemd
                    .recv(&mut buffer)
                    .map(|length| buffer[..length].to_vec())
            });
            assert!(
                heard.any(|message| message.unwrap() == state.as_bytes()),
                "no {state}"
            );
        };
        // A relay that is down must neither hold up the boot nor starve the watchdog.
        let mut relay = Relay::start();
        relay.answer_http(Some(503));
        let _agent = relay
            .agent()
            .env("NOTIFY_SOCKET", name)
            .env("WATCHDOG_USEC", "200000")
            .daemon();
        ["READY=1", "WATCHDOG=1", "WATCHDOG=1"]
            .into_iter()
            .for_each(hear);
        relay.answer_http(None);
        ["STATUS=the relay link is up", "WATCHDOG=1"]
            .into_iter()
            .for_each(hear);
    }
}

fn the_link_file_exists_while_the_link_is_up() {
    let mut relay = Relay::start();
    let folder = Scratch::new();
    let file = folder.write("link", "left by a killed process");
    relay.answer_http(Some(503));
    let mut agent = relay
        .agent()
        .config(DEMO)
        .env("ROWGATE_LINK_FILE", &file)
        .daemon();
    agent.wait_for_log("HTTP 503");
    assert!(!Path::new(&file).exists());
    relay.answer_http(None);
    relay.accept();
    assert_serves(&mut relay);
    assert_eq!(folder.read("link"), format!("{}\n", agent.pid()));
    relay.answer_http(Some(503));
    relay.cut_after(0);
    agent.wait_until("the file is gone", |_| !Path::new(&file).exists());
}
