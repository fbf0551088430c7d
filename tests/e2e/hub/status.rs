//! The status page in a browser, and the JSON behind it.

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::{Value, json};

use super::browser::{self, Browser};
use super::fake::Fake;
use super::query;
use crate::support::http::{Request, Token};
use crate::support::hub::{DEMO, Hub, NEEDS};
use crate::support::{Suite, assert_contains, assert_lacks, tests, wait_until};

const SHOWN: &str =
    "['login', 'filter', 'fleet'].filter(id => document.getElementById(id).checkVisibility())";
const IDS: &str = "[...document.querySelectorAll('tbody b')].map(id => id.innerText)";

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            the_json_filters_and_pages,
            a_source_that_is_down_can_be_found
        ],
    );
    suite.add(
        &[NEEDS, &[browser::NEED]].concat(),
        tests![
            the_page_asks_for_a_token_and_follows_the_fleet,
            what_an_agent_sends_stays_text
        ],
    );
}

fn the_json_filters_and_pages() {
    let hub = Hub::start(&["east", "north", "south", "west"], "");
    let _east = Fake::online(&hub, "east");
    let mut north = Fake::online(&hub, "north");
    north.list(&["db", "Ölçüm"]);
    north.sync();
    drop(Fake::online(&hub, "west"));
    hub.wait_for_state("west", "offline");
    for (query, matching, ids) in [
        ("", 4, json!(["south", "west", "east", "north"])),
        ("offset=1&limit=2", 4, json!(["west", "east"])),
        ("offset=9", 4, json!([])),
        ("filter=never+seen", 1, json!(["south"])),
        ("filter=SQLite%20online", 2, json!(["east", "north"])),
        ("filter=%C3%B6l%C3%A7", 1, json!(["north"])),
    ] {
        let status: Value = hub.get(&format!("/status.json?{query}")).parse().unwrap();
        let shown: Value = status["agents"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["id"].clone())
            .collect();
        let found = json!([status["total"], status["online"], status["matching"], shown]);
        assert_eq!(found, json!([4, 2, matching, ids]), "{query}");
    }
    let misspelt = Request::get("/status.json?limit=all")
        .token(Some(&hub.roster.admin))
        .send(hub.port);
    assert_contains(&misspelt.expect(400).body, "limit must be a whole number");
}

fn a_source_that_is_down_can_be_found() {
    let hub = Hub::start(&["north", "south"], "");
    let lost = "[[sources]]\nname = 'db'\ndsn = 'sqlite:absent.db'";
    let _agents = [hub.agent("north", DEMO), hub.agent("south", lost)];
    query(&hub, "north/db", "SELECT 1").ok();
    query(&hub, "south/db", "SELECT 1").error();
    wait_until("the hub has asked again", || {
        hub.status("south")["sources"][0]["up"] == false
    });
    let down: Value = hub.get("/status.json?filter=down").parse().unwrap();
    assert_eq!(
        (&down["matching"], &down["agents"][0]["id"]),
        (&json!(1), &json!("south"))
    );
}

fn the_page_asks_for_a_token_and_follows_the_fleet() {
    let visitor = Token::new();
    let mut hub = Hub::start(
        &["north", "south"],
        &visitor.client("visitor", &["south/*"]),
    );
    let _north = hub.agent("north", DEMO);
    let mut browser = Browser::start();
    browser.open(&hub.server.url("/"));
    browser.wait_for(SHOWN, json!(["login"]));
    assert_lacks(
        &browser
            .value("document.documentElement.outerHTML")
            .to_string(),
        "north",
    );
    log_in(&mut browser, "rg_wrong");
    browser.wait_for(&text("#problem"), json!("That token is not accepted."));
    log_in(&mut browser, &hub.roster.admin.text);
    browser.wait_for(SHOWN, json!(["filter", "fleet"]));
    assert_eq!(browser.value(&text("#summary")), "1 of 2 agents online");
    assert_eq!(browser.value(IDS), json!(["south", "north"]));
    assert_eq!(
        browser.value(&cells("south", &[1, 2])),
        json!(["● never seen", "never"])
    );
    let north = json!([
        "● online",
        env!("CARGO_PKG_VERSION"),
        "db (sqlite)",
        "0",
        "0"
    ]);
    assert_eq!(browser.value(&cells("north", &[1, 3, 4, 6, 7])), north);
    browser.wait_for(
        &format!(r"/^\d+\.\d MiB$/.test({})", cells("north", &[5])),
        json!(true),
    );

    // It changes by itself, and keeps what the user has selected.
    browser.value("getSelection().selectAllChildren(document.querySelectorAll('tbody b')[1])");
    query(&hub, "north/db", "SELECT 1").ok();
    query(&hub, "north/db", "DROP TABLE machines").error();
    let south = Fake::online(&hub, "south");
    browser.wait_for(&text("#summary"), json!("2 of 2 agents online"));
    assert_eq!(browser.value(IDS), json!(["north", "south"]));
    assert_eq!(browser.value(&cells("north", &[6, 7])), json!(["2", "1"]));
    assert_eq!(browser.value("getSelection().toString()"), "north");
    drop(south);
    browser.wait_for(&cells("south", &[1]), json!(["● offline"]));

    for (filter, ids) in [
        ("NOR", json!(["north"])),
        ("sqlite offline", json!(["south"])),
        ("a&b", json!([])),
    ] {
        browser.type_into("#filter", filter);
        browser.wait_for(IDS, ids);
    }
    assert_eq!(browser.value(&text("#more")), "No agent matches.");
    browser.type_into("#filter", "th");

    // A link can carry the token, and each client sees its own agents.
    browser.open(&hub.server.url(&format!("/#token={}", visitor.text)));
    browser.wait_for(&text("#summary"), json!("0 of 1 agents online"));
    assert_eq!(browser.value(IDS), json!(["south"]));
    assert_eq!(browser.value("location.href"), hub.server.url("/"));
    assert!(hub.reload(""));
    browser.wait_for(SHOWN, json!(["login"]));
    assert_eq!(browser.value(IDS), json!([]));

    log_in(&mut browser, &hub.roster.admin.text);
    browser.wait_for(IDS, json!(["south", "north"]));
    hub.server.daemon.stop();
    browser.wait_for(
        &text("#problem"),
        json!("The hub does not answer. What is shown may be out of date."),
    );
    assert_kept_to(&browser, &hub);
}

fn what_an_agent_sends_stays_text() {
    let hub = Hub::start(&["north"], "");
    let elsewhere = TcpListener::bind("127.0.0.1:0").unwrap();
    let picture = format!(
        r#"<img src="http://{}/" onerror="ran=1">"#,
        elsewhere.local_addr().unwrap()
    );
    let script = "</td></table><script>ran=1</script>";
    let engine = "<i>&amp;</i>";
    let mut north = Fake::open(hub.port);
    let token = &hub.roster.agents["north"].text;
    let login =
        json!({"agent_id": "north", "token": token, "version": script, "hostname": picture});
    north.send(json!({"type": "auth", "payload": login}));
    let sources = vec![json!({"name": picture, "engine": engine, "queries": true}); 1024];
    north.send(json!({"type": "catalog", "payload": {"sources": sources}}));
    hub.wait_for_state("north", "online");

    let mut browser = Browser::start();
    browser.open(
        &hub.server
            .url(&format!("/#token={}", hub.roster.admin.text)),
    );
    let sources = format!("{picture} ({engine})\n").repeat(6) + "1,018 more";
    browser.wait_for(
        &cells("north", &[0, 3, 4]),
        json!([format!("north\n{picture}"), script, sources]),
    );
    assert_eq!(
        browser.value("document.querySelectorAll('img, i, main script').length"),
        0
    );
    assert_kept_to(&browser, &hub);

    // Even markup that did get in could neither load nor run anything.
    browser.value(&format!(
        "document.body.insertAdjacentHTML('beforeend', {picture:?})"
    ));
    browser.value(
        "document.images[0].decode().catch(() => new Promise(done => setTimeout(done, 100)))",
    );
    assert_eq!(browser.value("typeof ran"), "undefined");
    elsewhere.set_nonblocking(true).unwrap();
    assert_eq!(
        elsewhere.accept().unwrap_err().kind(),
        ErrorKind::WouldBlock
    );
}

fn log_in(browser: &mut Browser, token: &str) {
    browser.type_into("#token", token);
    browser.press_enter();
}

/// The page asked for itself and its data and for nothing else, put no token in a URL, and threw nothing.
#[track_caller]
fn assert_kept_to(browser: &Browser, hub: &Hub) {
    let requests = browser.events("Network.requestWillBeSent");
    let mut urls: Vec<_> = requests
        .map(|event| event["request"]["url"].as_str().unwrap())
        .collect();
    urls.retain(|url| !url.starts_with("data:"));
    urls.iter().for_each(|url| assert_lacks(url, "rg_"));
    let mut places: Vec<_> = urls
        .iter()
        .filter_map(|url| url.split('?').next())
        .collect();
    places.dedup();
    assert_eq!(
        places,
        [hub.server.url("/"), hub.server.url("/status.json")]
    );
    assert_eq!(browser.events("Runtime.exceptionThrown").next(), None);
}

/// An expression for the visible text of an element.
fn text(selector: &str) -> String {
    format!("document.querySelector({selector:?}).innerText")
}

/// An expression for the visible text in these columns of an agent's row.
fn cells(id: &str, columns: &[usize]) -> String {
    let row = format!(
        "[...document.querySelectorAll('tbody b')].find(b => b.innerText === {id:?})?.closest('tr')"
    );
    format!("{columns:?}.map(at => {row}?.cells[at].innerText)")
}
