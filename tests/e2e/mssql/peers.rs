//! TDS 7.1 beside two independent clients, FreeTDS and python-tds: they read the same values from the scripted
//! server as rowgate does, and send it the same fields.

use serde_json::{Value, json};

use super::fixture::{Fixture, NEEDS_2000, PASSWORD, USER};
use super::values::{FREETDS, FreeTds, cases, column, values_of_2000};
use crate::support::{Need, Suite, assert_contains, python, tests, wait_until};

pub fn register(suite: &mut Suite) {
    let python_tds = Need::Python("pytds");
    suite.add(
        &[NEEDS_2000, FREETDS, &[python_tds]].concat(),
        tests![
            freetds_reads_the_same_values,
            python_tds_reads_the_same_values,
            logins_and_batches_match,
            bound_values_and_the_attention_match,
        ],
    );
}

fn python_tds(server: &Fixture, arguments: &[&str]) -> String {
    let mut command = python();
    command.arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/e2e/mssql/python_tds.py"
    ));
    let output = command
        .args([&server.port.to_string(), USER, PASSWORD])
        .args(arguments)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn freetds_reads_the_same_values() {
    let server = Fixture::start_2000(&[]);
    let freetds = FreeTds::new(&server, "7.1");
    let [plain, times] = values_of_2000();
    freetds.assert_reads(&plain, &times);
    assert_contains(
        &freetds.tsql("SELECT * FROM assorted"),
        "7\tığ\t-1.50\t922337203685477.5807\t",
    );
}

fn python_tds_reads_the_same_values() {
    let server = Fixture::start_2000(&[]);
    let mut mcp = server.serve("");
    let tables = values_of_2000();
    let mut queries: Vec<_> = tables.iter().flat_map(cases).map(|(sql, _)| sql).collect();
    queries.extend(["cp437", "cp850"].map(|page| format!("SELECT v FROM type_all_{page}")));
    let printed = python_tds(
        &server,
        &queries.iter().map(String::as_str).collect::<Vec<_>>(),
    );
    let theirs: Vec<Vec<Value>> = serde_json::from_str(&printed).unwrap();
    assert_eq!(theirs.len(), queries.len());
    for (sql, theirs) in queries.iter().zip(theirs) {
        // python-tds widens a real, and drops a decimal's trailing zeros.
        let plain = |value: &Value| match value {
            Value::Number(number) if sql.ends_with("real") => {
                json!(number.as_f64().unwrap() as f32)
            }
            Value::String(text) if text.contains('.') && text.parse::<f64>().is_ok() => {
                json!(text.trim_end_matches('0').trim_end_matches('.'))
            }
            other => other.clone(),
        };
        let [ours, theirs] =
            [column(&mut mcp, sql), theirs].map(|all| all.iter().map(plain).collect::<Value>());
        assert_eq!(ours, theirs, "{sql}");
    }
}

fn logins_and_batches_match() {
    const SQL: &str = "SELECT N'ş' FROM machines\nWHERE 1 = 1";
    let server = Fixture::start_2000(&[]);
    server.serve("").query(SQL).ok();
    FreeTds::new(&server, "7.1").tsql(SQL);
    python_tds(&server, &[SQL]);
    let of_each = |kind: &str| -> [Value; 3] {
        let mut events = server.events(kind);
        events.retain(|event| kind != "request" || event["sql"].as_str().unwrap().starts_with(SQL));
        assert!(
            events
                .iter()
                .all(|event| event["packets"] == events[0]["packets"]),
            "{events:?}"
        );
        events
            .iter()
            .map(|event| event["fields"].clone())
            .collect::<Vec<_>>()
            .try_into()
            .unwrap()
    };

    let [ours, freetds, python] = of_each("prelogin");
    for theirs in [&freetds, &python] {
        // The third option names the instance, and may be empty.
        let shape = |options: &Value| -> Vec<_> {
            let options = options.as_array().unwrap().iter();
            options
                .map(|it| {
                    (
                        it[0].clone(),
                        (it[0] != 2).then(|| it[1].as_str().unwrap().len()),
                    )
                })
                .collect()
        };
        assert_eq!(shape(&ours), shape(theirs));
    }
    // FreeTDS offers TLS for the login.
    assert_eq!(ours[1], python[1]);

    let [ours, freetds, python] = of_each("login");
    let own = [
        "client_version",
        "library",
        "process",
        "workstation",
        "network_card",
        "time_zone",
        "locale",
    ];
    for (name, value) in ours
        .as_object()
        .unwrap()
        .iter()
        .filter(|(name, _)| !own.contains(&name.as_str()))
    {
        let matches = [&freetds, &python].map(|theirs| theirs[name] == *value);
        let expected = match name.as_str() {
            // The two differ here: python-tds turns off bulk copy and does not insist on a language,
            "flags_1" | "flags_2" => [true, false],
            // and FreeTDS asks for English.
            "language" => [false, true],
            _ => [true, true],
        };
        assert_eq!(
            matches, expected,
            "{name}: {value}, {}, {}",
            freetds[name], python[name]
        );
    }

    let [ours, freetds, python] = of_each("request");
    assert_eq!(ours, python);
    // tsql keeps the line break before `go`.
    assert_eq!(
        json!([format!("{}0a00", ours[0].as_str().unwrap())]),
        freetds
    );
}

/// tsql cannot bind a value.
fn bound_values_and_the_attention_match() {
    let server = Fixture::start_2000(&[]);
    let long = format!("\"{}\"", "ş".repeat(4001));
    let nines = "9".repeat(38);
    let texts = [r#""O'Neil ş""#, r#""""#, "null", &long];
    let others = [
        "true",
        "-7",
        "9007199254740993",
        "-12.34",
        "0.005",
        "1234567890.1",
        &nines[..20],
        &nines,
        "1.5e300",
    ];
    let (names, members): (Vec<_>, Vec<_>) = (texts.iter().chain(&others).enumerate())
        .map(|(at, value)| (format!(":v{at}"), format!(r#""v{at}":{value}"#)))
        .unzip();
    let sql = |list: &[String]| format!("SELECT n FROM endless WHERE n IN ({})", list.join(","));
    // As text, since a `Value` would round the decimals.
    let arguments = json!({"query": sql(&names), "params": format!("{{{}}}", members.join(","))});
    let mut mcp = server.serve("");
    mcp.call("query_database", arguments).ok();
    wait_until("the server gets an attention", || {
        !server.events("attention").is_empty()
    });
    let ours = server.request("endless");
    python_tds(&server, &["--bind", &sql(&vec!["%s".into(); names.len()])]);
    let theirs = server.request("endless");
    assert_ne!(ours["connection"], theirs["connection"]);

    assert_eq!(ours["packets"], theirs["packets"]);
    let fields = |request: &Value| -> Vec<String> {
        let hex = request["fields"]
            .as_array()
            .unwrap()
            .iter()
            .map(|field| field.as_str().unwrap());
        hex.map(without_ntext_size).collect()
    };
    assert_eq!(fields(&ours).len(), 3 + names.len());
    assert_eq!(fields(&ours), fields(&theirs));
    let attentions = server.events("attention");
    assert_eq!(attentions[0]["packets"], attentions[1]["packets"]);
}

/// For the longest value of an `ntext`, rowgate gives the value's own length and python-tds gives 0.
fn without_ntext_size(argument: &str) -> String {
    let name_units = usize::from_str_radix(&argument[..2], 16).unwrap();
    match argument.split_at_checked(4 * name_units + 4) {
        Some((head, value)) if value.starts_with("63") => format!("{head}63{}", &value[10..]),
        _ => argument.into(),
    }
}
