//! A `coremcp.yaml` that is not trusted reaches no local file or stored password.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::YAML;
use crate::support::{Suite, assert_contains, postgres, rowgate, tests};

pub fn register(suite: &mut Suite) {
    suite.add(&[YAML], tests![an_untrusted_file_reaches_nothing_local]);
    suite.add(
        &[&[YAML], postgres::NEEDS].concat(),
        tests![an_untrusted_file_gets_no_stored_password],
    );
}

fn an_untrusted_file_reaches_nothing_local() {
    let keys = [
        "dsn_file: dsn.txt",
        "dsn_env: PLANT_DSN",
        "dsn: 'dummy://x', password_file: dsn.txt",
        "dsn: 'dummy://x', password_env: PLANT_DSN",
    ];
    for keys in keys {
        let yaml = format!("sources: [{{name: a, {keys}}}, {{name: b, type: dummy}}]");
        let check = |args: &[&str]| {
            let command = rowgate(args)
                .file("coremcp.yaml", &yaml)
                .file("dsn.txt", "dummy://x");
            command.env("PLANT_DSN", "dummy://x").run()
        };
        let report = check(&["check"]).stdout;
        assert_contains(&report, "a: FAILED at config: this source is not trusted");
        assert_contains(&report, "b: ok");
        assert_contains(
            &check(&["serve"]).stderr,
            "warning: source a: this source is not trusted",
        );
        assert_contains(
            &check(&["check", "-c", "./coremcp.yaml"]).success(),
            "a: ok",
        );
    }
}

fn an_untrusted_file_gets_no_stored_password() {
    let db = postgres::database("");
    let check = |dsn: &str, args: &[&str], from_variable: bool| {
        let yaml = format!("sources: [{{name: a, type: postgresql, dsn: '{dsn}'}}]");
        let command = rowgate(&["check"]).args(args).file("coremcp.yaml", yaml);
        if from_variable {
            return command.env("PGPASSWORD", postgres::PASSWORD).run().stdout;
        }
        let passwords = command
            .home
            .write(".pgpass", format!("*:*:*:*:{}", postgres::PASSWORD));
        fs::set_permissions(passwords, fs::Permissions::from_mode(0o600)).unwrap();
        command.run().stdout
    };
    let bare = db.dsn_as(postgres::USER, "");
    for from_variable in [true, false] {
        assert_contains(
            &check(&bare, &["-c", "./coremcp.yaml"], from_variable),
            "a: ok",
        );
        assert_contains(&check(&bare, &[], from_variable), "a: FAILED");
    }
    assert_contains(&check(&db.dsn(), &[], true), "a: ok");
}
