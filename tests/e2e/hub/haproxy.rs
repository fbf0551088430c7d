//! Two hubs behind HAProxy, with the config that the manual ships. Agents and curl reach it over TLS.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::device::host;
use crate::support::http::Server;
use crate::support::hub::{DEMO, Hub, NEEDS, Roster};
use crate::support::pki::Pki;
use crate::support::{Answer, Daemon, Need, Suite, assert_contains, free_port, program, rowgate};
use crate::support::{tests, wait_until};

const CONFIG: &str = include_str!("../../../docs/haproxy.cfg");
const IDS: [&str; 6] = ["bursa", "gdansk", "lyon", "porto", "tartu", "ulm"];

pub fn register(suite: &mut Suite) {
    let programs = [
        Need::Program("haproxy", "apt install haproxy"),
        Need::Program("curl", "apt install curl"),
    ];
    suite.add(
        &[NEEDS, &programs].concat(),
        tests![
            calls_follow_agents_when_a_hub_dies_and_returns,
            a_standby_takes_the_whole_fleet_and_gives_it_back
        ],
    );
}

fn calls_follow_agents_when_a_hub_dies_and_returns() {
    let mut site = Site::start(CONFIG);
    let shares = site.hubs.each_ref().map(online);
    assert!(
        shares[0] > 0 && shares[1] > 0 && shares[0] + shares[1] == IDS.len(),
        "{shares:?}"
    );
    site.assert_each_agent_answers();
    // Each hub answers for its own agents, and says that the others are missing.
    for (path, share) in ["/hubs/a/mcp", "/hubs/b/mcp"].into_iter().zip(shares) {
        let answer = site.query_fleet(path).unwrap();
        assert_eq!(
            (&answer["agents_answered"], &answer["truncated"]),
            (&json!(share), &json!(true))
        );
        assert_eq!(
            answer["offline"].as_array().unwrap().len(),
            IDS.len() - share
        );
    }

    let endless =
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n";
    let mut impatient = site.curl(
        "/agents/lyon/mcp",
        "query_database",
        json!({"query": endless}),
    );
    assert_eq!(
        host(impatient.args(["-m", "2"])).code,
        Some(28),
        "curl gives up"
    );
    let hub = site
        .hubs
        .iter()
        .find(|hub| hub.status("lyon")["state"] == "online")
        .unwrap();
    wait_until("the query stops", || {
        hub.get("/agents/lyon/metrics")
            .contains("\nrowgate_cancellations_total 1\n")
    });

    site.kill_first();
    site.assert_each_agent_answers();
    assert_eq!(site.query_fleet("/mcp").unwrap()["truncated"], false);
    assert_contains(&site.query_fleet("/hubs/a/mcp").unwrap_err(), "503");

    site.revive_first();
    site.assert_each_agent_answers();
    assert_eq!(site.hubs.each_ref().map(online), [0, IDS.len()]);
}

fn a_standby_takes_the_whole_fleet_and_gives_it_back() {
    let mut site = Site::start(&format!("{} backup non-stick\n", CONFIG.trim_end()));
    let assert_whole = |site: &Site| {
        site.assert_each_agent_answers();
        assert_eq!(
            site.query_fleet("/mcp").unwrap()["agents_answered"],
            IDS.len()
        );
    };
    assert_eq!(site.hubs.each_ref().map(online), [IDS.len(), 0]);
    assert_whole(&site);
    site.kill_first();
    assert_whole(&site);
    site.revive_first();
    wait_until("the agents are back on the first hub", || {
        online(&site.hubs[0]) == IDS.len()
    });
    assert_whole(&site);
}

/// Two hubs behind HAProxy, and their agents.
struct Site {
    _agents: Vec<Daemon>,
    proxy: Daemon,
    hubs: [Hub; 2],
    port: u16,
    pki: Pki,
}

impl Site {
    fn start(config: &str) -> Self {
        let roster = Roster::new(&IDS);
        let pki = Pki::new();
        let port = free_port();
        let hubs = [hub_on(&roster, free_port()), hub_on(&roster, free_port())];
        pki.issue_server("proxy", &["127.0.0.1"]);
        let mut haproxy = Command::new(program("haproxy").unwrap());
        haproxy.args(["-db", "-f", &pki.0.write("haproxy.cfg", config)]);
        haproxy.env(
            "ROWGATE_PEM",
            pki.0.write(
                "proxy.pem",
                pki.0.read("proxy.crt") + &pki.0.read("proxy.key"),
            ),
        );
        for (name, port) in [
            ("LISTEN", port),
            ("HUB_A", hubs[0].port),
            ("HUB_B", hubs[1].port),
        ] {
            haproxy.env(format!("ROWGATE_{name}"), format!("127.0.0.1:{port}"));
        }
        let mut proxy = Daemon::start(&haproxy);
        proxy.wait_for_port(port);

        let url = format!("wss://127.0.0.1:{port}/ws/agent");
        let agent = |id: &str| {
            // Only this agent's source has its name, so an answer shows who gave it.
            let toml = format!(
                "[relay]\nca_file = {:?}\n{DEMO}description = 'at {id}'",
                pki.0.file("root.crt")
            );
            let login = [
                "connect",
                "-s",
                &url,
                "-a",
                id,
                "-t",
                &roster.agents[id].text,
            ];
            rowgate(&login)
                .args(&["-r", "0", "-d", "10ms"])
                .config(&toml)
                .daemon()
        };
        let _agents = IDS.map(agent).into();
        wait_until("every agent is online", || {
            hubs.iter().map(online).sum::<usize>() == IDS.len()
        });
        Self {
            _agents,
            proxy,
            hubs,
            port,
            pki,
        }
    }

    fn kill_first(&mut self) {
        self.hubs[0].server.daemon.signal("KILL");
        wait_until("every agent is on the second hub", || {
            online(&self.hubs[1]) == IDS.len()
        });
        self.proxy.wait_for_log("hubs/a is DOWN");
    }

    fn revive_first(&mut self) {
        self.hubs[0] = hub_on(&self.hubs[0].roster, self.hubs[0].port);
        self.proxy.wait_for_log("hubs/a is UP");
    }

    #[track_caller]
    fn assert_each_agent_answers(&self) {
        for id in IDS {
            let path = format!("/agents/{id}/mcp");
            assert_contains(
                &self.call(&path, "list_sources", json!({})).unwrap().ok(),
                &format!("at {id}"),
            );
            let answer = self.call(&path, "query_database", json!({"query": "SELECT 6 * 7"}));
            assert_eq!(answer.unwrap().rows(), "[[42]]");
        }
    }

    fn query_fleet(&self, path: &str) -> Result<Value, String> {
        Ok(self
            .call(
                path,
                "query_fleet",
                json!({"source_name": "db", "query": "SELECT 1"}),
            )?
            .json())
    }

    /// Fails with what curl said.
    fn call(&self, path: &str, tool: &str, arguments: Value) -> Result<Answer, String> {
        let outcome = host(&mut self.curl(path, tool, arguments));
        let mut reply: Value = outcome.stdout.parse().map_err(|_| outcome.stderr)?;
        Ok(Answer::from_result(reply["result"].take()))
    }

    fn curl(&self, path: &str, tool: &str, arguments: Value) -> Command {
        let params = json!({"name": tool, "arguments": arguments});
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let mut curl = Command::new("curl");
        curl.args([
            "-qfsS",
            "--noproxy",
            "*",
            "-m",
            "60",
            "--cacert",
            &self.pki.0.file("root.crt"),
        ]);
        curl.args([
            "--oauth2-bearer",
            &self.hubs[0].roster.admin.text,
            "--json",
            &call.to_string(),
        ]);
        curl.arg(format!("https://127.0.0.1:{}{path}", self.port));
        curl
    }
}

fn hub_on(roster: &Roster, port: u16) -> Hub {
    let mut daemon = rowgate(&["hub", "--listen", &format!("127.0.0.1:{port}")])
        .config(&roster.config(""))
        .daemon();
    daemon.wait_for_port(port);
    Hub {
        server: Server { daemon, port },
        port,
        roster: roster.clone(),
    }
}

fn online(hub: &Hub) -> usize {
    let status: Value = hub.get("/status.json").parse().unwrap();
    status["online"].as_u64().unwrap() as usize
}
