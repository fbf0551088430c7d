//! Every type at its extremes, and a check by FreeTDS that the scripted server lays them out as SQL Server does.

use std::fs::File;
use std::process::Command;

use serde_json::{Value, json};

use super::fixture::{Fixture, NEEDS, NEEDS_2000, PASSWORD, Start, USER};
use super::on_both;
use crate::support::{Mcp, Need, Scratch, Suite, assert_contains, tests};

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![every_type_keeps_its_value, nulls_are_read_from_a_bitmap],
    );
    on_both!(
        suite,
        what_cannot_be_read_exactly_says_so,
        encoding_overrides_the_code_page
    );
    suite.add(NEEDS_2000, tests![every_type_of_2000_keeps_its_value]);
    suite.add(
        &[NEEDS, FREETDS].concat(),
        tests![freetds_reads_the_same_values],
    );
}

pub const FREETDS: &[Need] = &[
    Need::Program("tsql", "apt install freetds-bin"),
    Need::Program("freebcp", "apt install freetds-bin"),
];

const GUID: &str = "00112233-4455-6677-8899-AABBCCDDEEFF";

/// The tables of `values.py` that hold no date or time.
fn plain_values() -> Value {
    let nines = "9".repeat(38);
    let long = "ğ😀".repeat(700);
    json!([
        ["bit", false, true, null],
        ["tinyint", 0, 255, null],
        ["smallint", -32768, 32767, null],
        ["int", i32::MIN, i32::MAX, null],
        [
            "bigint",
            "-9223372036854775808",
            9007199254740991_i64,
            "9007199254740992",
            "9223372036854775807",
            null
        ],
        ["real", 0.1, -3.4028235e38, null],
        ["float", 0.1, f64::MIN, f64::MIN_POSITIVE, null],
        ["decimal", nines, format!("-{nines}"), "0", null],
        [
            "fraction",
            format!("0.{nines}"),
            format!("-0.{:038}", 1),
            null
        ],
        ["numeric", "1234567.80", "-0.05", "0.00", null],
        ["numeric_19", "-999999999999999.9999", null],
        ["numeric_28", "99999999999999999999.99999999", null],
        [
            "money",
            "549755813887.9999",
            "-549755813887.9997",
            "-0.0001",
            "19.9900",
            null
        ],
        [
            "vast_money",
            "922337203685477.5807",
            "-922337203685477.5808",
            "900719925474.0993",
            null
        ],
        ["variant_money", "922337203685477.5807", null],
        ["smallmoney", "214748.3647", "-214748.3648", null],
        ["guid", GUID, null],
        ["char", "ab   ", null],
        ["nchar", "ış ", null],
        ["cp1252", "€ Größe œ", "", null],
        ["cp1254", "ĞİŞğış", null],
        ["cp1251", "Насос", null],
        ["cp932", "ポンプ", null],
        ["cp850", "Größe Ø ñ", null],
        ["cp437", "Größe Ω ñ", null],
        ["cp936", "水泵", null],
        ["cp950", "幫浦", null],
        ["cp850_max", "Ø".repeat(3000), null],
        ["nvarchar", "Çağrı \"😀\" \\", "", null],
        ["varchar_max", "é".repeat(5000), "", null],
        ["nvarchar_max", long, "", null],
        ["text", "Größe", "", null],
        ["ntext", long, null],
        ["xml", "<a b=\"ş\">1</a>", null],
        ["typed_xml", "<recipe/>", null],
        ["binary", "0x00ab0000", null],
        ["varbinary", "0xdead", "0x", null],
        ["varbinary_max", format!("0x{}", "fe".repeat(3000)), null],
        ["image", "0x89504e47", null],
        ["variant", 7, "-1.50", GUID, "0x0102", "ş", "ğ", null],
        ["fixed_bit", true],
        ["fixed_tinyint", 255],
        ["fixed_smallint", -2],
        ["fixed_int", -3],
        ["fixed_bigint", -4],
        ["fixed_real", 1.5],
        ["fixed_float", -2.25],
        ["fixed_money", "-123456789012.3456"],
        ["fixed_smallmoney", "-0.0001"],
    ])
}

fn dates_and_times() -> Value {
    json!([
        [
            "datetime",
            "1753-01-01T00:00:00",
            "9999-12-31T23:59:59.997",
            "2024-02-29T12:00:00.003",
            "1899-12-31T06:30:15.007",
            null
        ],
        [
            "smalldatetime",
            "1900-01-01T00:00:00",
            "2079-06-06T23:59:00",
            null
        ],
        ["date", "0001-01-01", "9999-12-31", "1900-03-01", null],
        ["time", "00:00:00", "23:59:59.9999999", null],
        ["time_0", "23:59:59", null],
        ["time_3", "08:15:00.125", null],
        [
            "datetime2",
            "0001-01-01T00:00:00.0000001",
            "9999-12-31T23:59:59.9999999",
            null
        ],
        ["datetime2_2", "2000-02-29T01:02:03.45", null],
        [
            "datetimeoffset",
            "2024-01-01T01:30:00.1234567+14:00",
            "2023-12-31T23:45:00-03:30",
            "9999-12-31T23:59:59.9999999+00:00",
            null
        ],
        ["fixed_datetime", "2024-02-29T12:00:00.997"],
        ["fixed_smalldatetime", "2024-02-29T12:01:00"],
    ])
}

/// What the tools of FreeTDS cannot print in full.
fn other_values() -> Value {
    json!([
        ["hierarchyid", "0x5ac0", null],
        ["geography", "0xe6100000010c", null],
        [
            "variant_times",
            "2024-02-29T12:00:00.003",
            "2024-02-29T12:00:00.125",
            "0001-01-01",
            "23:59:59.9999999",
            "2023-12-31T23:45:00-03:30",
            null
        ],
        ["variant_pages", "Ø", "ğ", null],
        ["cp949", "펌프", null],
        ["utf8", "Çağrı 😀", null],
    ])
}

/// Those without and those with a date. The `max` tables arrive as `text`, `ntext` and `image`.
pub fn values_of_2000() -> [Value; 2] {
    let [mut plain, mut times] =
        [plain_values(), dates_and_times()].map(|tables| tables.as_array().unwrap().clone());
    plain.retain(|table| !table[0].as_str().unwrap().ends_with("xml"));
    times.retain(|table| table[0].as_str().unwrap().ends_with("datetime"));
    [plain.into(), times.into()]
}

/// Each table's query, and its values.
pub fn cases(tables: &Value) -> impl Iterator<Item = (String, &[Value])> {
    tables.as_array().unwrap().iter().map(|table| {
        (
            format!("SELECT v FROM type_{}", table[0].as_str().unwrap()),
            &table.as_array().unwrap()[1..],
        )
    })
}

#[track_caller]
pub fn column(mcp: &mut Mcp, sql: &str) -> Vec<Value> {
    mcp.query(sql).json()["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row[0].clone())
        .collect()
}

fn every_type_keeps_its_value() {
    let server = Fixture::start(&[]);
    assert_values(
        &mut server.serve(""),
        &[plain_values(), dates_and_times(), other_values()],
    );
    assert_eq!(
        server.events("login")[0]["features"],
        json!([0x0a]),
        "UTF-8 is asked for"
    );
}

fn every_type_of_2000_keeps_its_value() {
    let server = Fixture::start_2000(&[]);
    assert_values(&mut server.serve(""), &values_of_2000());
}

fn assert_values(mcp: &mut Mcp, groups: &[Value]) {
    let mut wrong = Vec::new();
    for tables in groups {
        for (sql, values) in cases(tables) {
            let answer = mcp.query(&sql);
            let rows: Value = values.iter().map(|value| json!([value])).collect();
            if answer.is_error || answer.json()["rows"] != rows {
                wrong.push(format!("{sql}: {:.300}", answer.text));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn nulls_are_read_from_a_bitmap() {
    // SQL Server 2005 has no such bitmap, and sends the same rows in full.
    for version in ["15.0.2000", "9.0.5000"] {
        let server = Fixture::start(&["--version", version]);
        let table = server.serve("").query("SELECT * FROM sparse").table();
        assert_eq!(table.columns, ["c"; 10]);
        let first = r#"[1,null,null,null,null,null,"2.5000",null,"x",null]"#;
        assert_eq!(
            table.rows.get(),
            format!("[{first},[{}]]", ["null"; 10].join(","))
        );
    }
}

fn what_cannot_be_read_exactly_says_so(start: Start) {
    let server = start(&[]);
    let mut mcp = server.serve("");
    for (table, warning) in [
        ("broken_cp932", "`encoding`"),
        ("broken_utf16", "Half of a Unicode character"),
    ] {
        let answer = mcp.query(&format!("SELECT v FROM type_{table}")).json();
        assert_eq!(answer["rows"], json!([["ok\u{fffd}"], [null]]));
        assert_contains(&answer["warnings"].to_string(), warning);
    }
    assert_contains(
        &mcp.query("SELECT v FROM type_unknown_page").error(),
        "AS nvarchar(4000)",
    );
    assert_eq!(
        mcp.query("SELECT v FROM type_cp932").json()["warnings"],
        Value::Null
    );
}

fn encoding_overrides_the_code_page(start: Start) {
    let server = start(&[]);
    let mut mcp = server.serve("encoding = 'windows-1254'");
    assert_eq!(column(&mut mcp, "SELECT * FROM customers"), ["ĞİŞ ğış Çö"]);
    assert_eq!(
        column(&mut mcp, "SELECT v FROM type_unknown_page")[1],
        "Größe"
    );
    assert_eq!(
        column(&mut mcp, "SELECT v FROM type_variant_pages")[1],
        "ÄŸ"
    );
    assert_eq!(column(&mut mcp, "SELECT v FROM type_nchar")[0], "ış ");
}

fn freetds_reads_the_same_values() {
    let server = Fixture::start(&[]);
    let freetds = FreeTds::new(&server, "7.4");
    assert_contains(&freetds.tsql("SELECT v FROM type_utf8"), "Çağrı 😀");
    assert_contains(
        &freetds.tsql("SELECT * FROM sparse"),
        "NULL\t2.5000\tNULL\tx\tNULL\n",
    );
    freetds.assert_reads(&plain_values(), &dates_and_times());
}

/// FreeTDS as a second client, to check what the scripted server sends.
pub struct FreeTds<'a> {
    server: &'a Fixture,
    tds_version: &'a str,
    folder: Scratch,
}

impl<'a> FreeTds<'a> {
    pub fn new(server: &'a Fixture, tds_version: &'a str) -> Self {
        Self {
            server,
            tds_version,
            folder: Scratch::new(),
        }
    }

    pub fn tsql(&self, sql: &str) -> String {
        let script = File::open(self.folder.write("script", format!("{sql}\ngo\n"))).unwrap();
        self.run(
            Command::new("tsql")
                .args(["-o", "qh", "-a", "rowgate", "-D", "plant"])
                .stdin(script),
        )
    }

    /// Compares with what rowgate reads. tsql prints a time to the minute, so those go through freebcp.
    pub fn assert_reads(&self, plain: &Value, times: &Value) {
        let mut mcp = self.server.serve("");
        for (sql, _) in cases(plain) {
            let printed = self.tsql(&sql);
            let ours = column(&mut mcp, &sql);
            assert_eq!(printed.lines().count(), ours.len(), "{sql}: {printed}");
            for (line, value) in printed.lines().zip(&ours) {
                assert!(
                    is_printed_as(value, line, sql.ends_with("real")),
                    "{sql}: {value} against {line}"
                );
            }
        }
        for (sql, _) in cases(times) {
            let file = self.folder.write("copy", "");
            self.run(Command::new("freebcp").args([&sql, "queryout", &file, "-c"]));
            let theirs: Vec<_> = self
                .folder
                .read("copy")
                .lines()
                .map(|line| format!("{line:0>23}"))
                .collect();
            let ours: Vec<_> = column(&mut mcp, &sql)
                .iter()
                .filter_map(Value::as_str)
                .map(as_copied)
                .collect();
            assert_eq!(theirs[..ours.len()], ours, "{sql}");
        }
    }

    fn run(&self, command: &mut Command) -> String {
        command.args([
            "-S",
            &format!("127.0.0.1:{}", self.server.port),
            "-U",
            USER,
            "-P",
            PASSWORD,
        ]);
        let output = command
            .env("TDSVER", self.tds_version)
            .env("LC_ALL", "C.UTF-8")
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }
}

fn is_printed_as(value: &Value, line: &str, is_real: bool) -> bool {
    match value {
        Value::Null => line == "NULL",
        Value::Bool(flag) => line == u8::from(*flag).to_string(),
        Value::Number(number) if is_real => line.parse::<f32>() == number.to_string().parse(),
        Value::Number(number) if number.is_f64() => line.parse().ok() == number.as_f64(),
        Value::String(text) => line == text.strip_prefix("0x").unwrap_or(text),
        other => line.parse::<i64>().ok() == other.as_i64(),
    }
}

/// freebcp always writes a date, a time and three decimals, and no offset.
fn as_copied(text: &str) -> String {
    let (date, time) = match text.split_once('T') {
        Some(both) => both,
        None if text.contains(':') => ("1900-01-01", text),
        None => (text, "00:00:00"),
    };
    let time = time.split(['+', '-']).next().unwrap();
    let (clock, fraction) = time.split_once('.').unwrap_or((time, ""));
    format!("{date} {clock}.{fraction:0<3.3}")
}
