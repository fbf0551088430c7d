//! Writes whose effects Oracle does not count, and the server's warnings.

use serde_json::json;

use crate::support::oracle::{self, Mirror};
use crate::support::{Answer, Mcp, Suite, assert_contains, assert_lacks, serve, tests};

const WRITABLE: &str = "readonly = false\nallow_writes = true\nallow_ddl = true";

pub fn register(suite: &mut Suite) {
    suite.add(
        oracle::NEEDS,
        tests![refuses_uncounted_effects_and_passes_on_warnings],
    );
    suite.add(
        oracle::NEEDS,
        tests![refuses_a_table_whose_triggers_it_cannot_see],
    );
}

fn write(mcp: &mut Mcp, query: &str) -> Answer {
    mcp.call("execute_write", json!({"query": query}))
}

fn refuses_uncounted_effects_and_passes_on_warnings() {
    let schema = [
        "CREATE TABLE job (id NUMBER(9) PRIMARY KEY, n NUMBER(9))",
        "CREATE TABLE step (id NUMBER(9) PRIMARY KEY, job NUMBER(9) CONSTRAINT step_job REFERENCES job ON DELETE CASCADE)",
        "CREATE TABLE lent (id NUMBER(9) PRIMARY KEY)",
        "GRANT REFERENCES ON lent TO PUBLIC",
        "CREATE TRIGGER note AFTER UPDATE ON step FOR EACH ROW BEGIN NULL; END;",
        "CREATE SYNONYM task FOR job",
        "CREATE VIEW jobs AS SELECT id, n FROM job",
    ];
    let mirror = Mirror::start(&schema, &[]);
    let mut mcp = serve(&mirror.dsn(), WRITABLE);
    for ordinary in [
        "INSERT INTO job VALUES (1, 0)",
        "INSERT INTO step VALUES (1, 1)",
        "UPDATE scott.task SET n = 1 WHERE id = 1",
        "DELETE FROM step WHERE id = 2",
    ] {
        write(&mut mcp, ordinary).ok();
    }
    for (query, effect) in [
        (
            "DELETE FROM job WHERE id = 1",
            "the foreign key STEP_JOB cascades into STEP",
        ),
        ("DELETE task WHERE id = 1", "STEP_JOB"),
        (
            r#"UPDATE "SCOTT"."STEP" SET job = 1 WHERE id = 1"#,
            "the trigger NOTE",
        ),
        (
            "MERGE INTO step s USING job j ON (s.id = j.id) WHEN MATCHED THEN UPDATE SET job = 1",
            "the trigger NOTE",
        ),
        ("DELETE FROM jobs WHERE id = 1", "a view"),
        ("DELETE FROM lent WHERE id = 1", "DBA_CONSTRAINTS"),
    ] {
        let error = write(&mut mcp, query).error();
        assert_contains(&error, effect);
        assert_contains(&error, "allow_cascades");
    }
    assert_eq!(mcp.rows("SELECT COUNT(*) FROM step"), "[[1]]");
    write(
        &mut serve(&mirror.dsn(), &format!("{WRITABLE}\nallow_cascades = true")),
        "DELETE FROM job WHERE id = 1",
    )
    .ok();
    assert_eq!(mcp.rows("SELECT COUNT(*) FROM step"), "[[0]]");

    assert_contains(
        &write(&mut mcp, "CREATE PROCEDURE broken AS BEGIN nonsense END").ok(),
        "compilation errors",
    );
    assert_lacks(&mcp.query("SELECT 1 FROM dual").ok(), "warnings");
}

/// The stand-in lets every account write everywhere, as UPDATE ANY TABLE does. The test sets what its catalog shows.
fn refuses_a_table_whose_triggers_it_cannot_see() {
    let schema = [
        "CREATE TABLE own (id NUMBER(9))",
        "CREATE TABLE watched (id NUMBER(9))",
        "CREATE TRIGGER note AFTER UPDATE ON watched FOR EACH ROW BEGIN NULL; END;",
    ];
    let mirror = Mirror::start(&schema, &[]);
    mirror.backend.sql(
        "CREATE SCHEMA hr; CREATE TABLE hr.plain (id int); ALTER TABLE scott.watched SET SCHEMA hr;
         GRANT ALL ON SCHEMA hr TO PUBLIC; GRANT ALL ON ALL TABLES IN SCHEMA hr TO PUBLIC;
         ALTER VIEW sys.all_triggers RENAME TO seerdb_triggers;
         CREATE VIEW sys.all_triggers AS SELECT * FROM sys.seerdb_triggers WHERE table_owner = 'SCOTT';
         ALTER VIEW sys.all_tab_privs RENAME TO seerdb_tab_privs;
         CREATE TABLE sys.all_tab_privs (grantee text, table_schema text, table_name text, privilege text);
         GRANT SELECT ON sys.all_triggers, sys.all_tab_privs TO PUBLIC",
    );
    let mut mcp = serve(&mirror.dsn(), WRITABLE);
    let mut update =
        |table: &str| write(&mut mcp, &format!("UPDATE {table} SET id = 2 WHERE id = 1"));
    assert_contains(&update("hr.watched").error(), "the trigger NOTE");
    update("hr.plain").ok();

    mirror
        .backend
        .sql("ALTER VIEW sys.dba_triggers RENAME TO unreadable_triggers");
    update("own").ok();
    let grant_to = |grantee: &str| {
        mirror.backend.sql(&format!(
            "TRUNCATE sys.all_tab_privs; INSERT INTO sys.all_tab_privs VALUES ('{grantee}', 'HR', 'PLAIN', 'UPDATE')"
        ))
    };
    grant_to("ANOTHER");
    for table in ["hr.watched", "hr.plain"] {
        let error = update(table).error();
        assert_contains(&error, "DBA_TRIGGERS");
        assert_contains(&error, "allow_cascades");
    }
    for grantee in ["SCOTT", "PUBLIC"] {
        grant_to(grantee);
        update("hr.plain").ok();
    }
    mirror.backend.sql(
        "ALTER VIEW sys.session_roles RENAME TO seerdb_roles;
         CREATE VIEW sys.session_roles AS SELECT 'CLERK' AS role; GRANT SELECT ON sys.session_roles TO PUBLIC",
    );
    grant_to("CLERK");
    update("hr.plain").ok();
}
