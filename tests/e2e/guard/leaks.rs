//! Stored credentials and `blocked_keywords`, with accounts that may read everything.

use serde_json::json;

use crate::support::mysql::{self, Flavor};
use crate::support::{
    Mcp, Need, Scratch, Suite, assert_contains, assert_lacks, free_port, postgres, serve, tests,
};

const SECRET: &str = "s3cr3t-marker";

pub fn register(suite: &mut Suite) {
    suite.add(
        postgres::NEEDS,
        tests![
            postgres_keeps_its_credentials,
            postgres_hides_no_name_behind_a_colon
        ],
    );
    suite.add(
        postgres::NEEDS,
        tests![postgres_filters_a_catalog_wherever_it_is_a_table],
    );
    suite.add(
        &[Need::Feature("sqlite")],
        tests![sqlite_blocks_a_name_in_any_quotes],
    );
    let documents = [Need::Feature("mongodb"), Need::Feature("graphql")];
    suite.add(&documents, tests![mongodb_and_graphql_take_patterns]);
    for flavor in Flavor::BOTH {
        let name = format!("guard::leaks::{}_keeps_its_credentials", flavor.name());
        suite.case(flavor.needs(), &name, move || {
            mysql_keeps_its_credentials(flavor)
        });
    }
}

fn postgres_keeps_its_credentials() {
    let server = postgres::Server::builder()
        .setting("primary_conninfo", &format!("password={SECRET}"))
        .setting("restore_command", &format!("fetch {SECRET}"))
        .setting("app.jwt_secret", SECRET)
        .start();
    let db = server.database(&format!(
        "CREATE ROLE one PASSWORD '{SECRET}'; CREATE ROLE two PASSWORD '{SECRET}';
         ALTER ROLE one LOGIN; ALTER ROLE one SET app.api_key = '{SECRET}'; ALTER ROLE two SET work_mem = '1MB';
         CREATE FOREIGN DATA WRAPPER far OPTIONS (token '{SECRET}');
         CREATE SERVER there FOREIGN DATA WRAPPER far OPTIONS (password '{SECRET}');
         CREATE USER MAPPING FOR one SERVER there OPTIONS (password '{SECRET}');
         CREATE USER MAPPING FOR two SERVER there OPTIONS (password '{SECRET}');
         CREATE FOREIGN TABLE remote (a int) SERVER there OPTIONS (api_key '{SECRET}');
         CREATE TABLE part AS SELECT n % 3 AS kind FROM generate_series(1, 90) n; ANALYZE"
    ));
    let mut mcp = serve(&db.dsn(), "");
    let leaks = |text: &str| text.contains(SECRET) || text.contains("SCRAM-SHA-256$");
    for sql in [
        "SELECT histogram_bounds FROM pg_stats WHERE attname = 'rolpassword'",
        "SELECT s.most_common_vals FROM pg_catalog.\"pg_stats\" s WHERE tablename = 'pg_user_mapping'",
        "SELECT 1 FROM pg_stats WHERE CASE WHEN attname = 'rolpassword' THEN histogram_bounds::text::int END = 1",
        "SELECT stavalues1 FROM pg_statistic WHERE starelid = 'pg_authid'::regclass",
        "SELECT current_setting('primary_conninfo')",
        "SELECT current_setting('app.' || 'jwt_secret')",
        "SELECT (ARRAY[1])[1:current_setting('restore_command')::int]",
        "SHOW app.jwt_secret",
        "SHOW ALL",
        "TABLE pg_settings",
        "SELECT p FROM (part CROSS JOIN ONLY U&\"pg_s\\0065ttings\" AS p) WHERE name ~ 'conninfo' LIMIT 1",
        "SELECT setting::int FROM pg_settings WHERE name = 'primary_conninfo'",
        "SELECT * FROM pg_show_all_settings()",
        "SELECT * FROM pg_roles",
        "SELECT * FROM pg_user",
        "SELECT * FROM pg_db_role_setting",
        "SELECT * FROM pg_foreign_data_wrapper",
        "SELECT * FROM pg_foreign_server",
        "SELECT * FROM pg_foreign_table",
        "SELECT * FROM pg_user_mappings",
        "SELECT * FROM information_schema.foreign_server_options",
        "SELECT query FROM pg_stat_activity WHERE 'ALTER ROLE one PASSWORD ''s3cr3t-marker''' <> ''",
    ] {
        assert!(
            leaks(&db.try_sql(sql).unwrap_or_else(|error| error)),
            "psql shows nothing for {sql}"
        );
        let answer = mcp.query(sql);
        assert!(!leaks(&answer.text), "{sql}: {}", answer.text);
        let is_expected = ["refused:", "invalid input syntax"]
            .iter()
            .any(|part| answer.text.contains(part));
        assert!(!answer.is_error || is_expected, "{sql}: {}", answer.text);
    }
    for (sql, rows) in [
        (
            "SELECT pg_stats.n_distinct::int FROM pg_stats WHERE tablename = 'part'",
            "[[3]]",
        ),
        (
            "SELECT setting FROM pg_settings WHERE name IN ('fsync', 'primary_conninfo') ORDER BY name",
            r#"[["off"],["(hidden)"]]"#,
        ),
        (
            "SELECT rolconfig[1] FROM pg_roles WHERE rolname = 'two'",
            r#"[["work_mem=1MB"]]"#,
        ),
        ("SELECT srvname FROM pg_foreign_server", r#"[["there"]]"#),
        (
            "SELECT left(query, 6) FROM pg_stat_activity WHERE pid = pg_backend_pid()",
            r#"[["SELECT"]]"#,
        ),
        ("SELECT current_setting('fsync')", r#"[["off"]]"#),
    ] {
        assert_eq!(mcp.rows(sql), rows, "{sql}");
    }
    assert_contains(&mcp.rows("SHOW ALL"), r#"["fsync","off","#);
}

/// The hidden setting is in `pg_roles`. Each query is also run without rowgate, to see that it does reach it.
fn postgres_filters_a_catalog_wherever_it_is_a_table() {
    let server = postgres::Server::builder().start();
    let db = server.database(&format!(
        r#"CREATE ROLE one; ALTER ROLE one SET app.api_key = '{SECRET}';
           CREATE TABLE audit AS SELECT 1 AS id, 'ann' AS pg_user, 2 AS n, 1 AS "is", 1 AS "where";
           CREATE TABLE copied (id int UNIQUE, pg_user text)"#
    ));
    let mut mcp = serve(&db.dsn(), "readonly = false\nallow_writes = true");
    let places = [
        "audit a JOIN audit b ON a.id = b.id, pg_roles",
        "audit a JOIN audit b USING (id), pg_roles",
        "audit a JOIN audit b ON a.where IS NOT DISTINCT FROM (b).where, pg_roles",
        "audit a JOIN audit b ON extract(year FROM now()) > ALL (ARRAY[1, (SELECT 2 WHERE true)]), pg_roles",
        "generate_series(1, 1) WITH ORDINALITY AS g (a, b), pg_roles AS materialized (rolname)",
        "ROWS FROM (abs(1), abs(2)) AS set, audit AS values, audit by, pg_roles",
        "(SELECT 1 ORDER BY 1) s (a), ((pg_roles CROSS JOIN audit))",
        "audit, LATERAL (SELECT * FROM pg_roles) r",
        "audit a, LATERAL abs(a.id), ONLY pg_roles",
        "ONLY (pg_catalog.pg_roles) r",
        "pg_roles * r",
        "(TABLE ONLY pg_roles) r",
        "(WITH pg_roles AS (SELECT 1) TABLE pg_roles) c, pg_roles",
        "(WITH pg_roles AS (SELECT * FROM pg_roles) TABLE pg_roles) r",
        "(WITH a AS (TABLE pg_roles), pg_roles (b) AS (SELECT 1) TABLE a) r",
        "(WITH pg_roles AS (SELECT 1) TABLE pg_catalog.pg_roles) r",
        r#"(WITH "PG_ROLES" AS (SELECT 1) TABLE pg_roles) r"#,
    ];
    let others = [
        "SELECT to_jsonb(pg_roles) FROM pg_roles",
        "SELECT pg_catalog.pg_roles.rolconfig FROM pg_catalog.pg_roles",
        "SELECT pg_catalog.pg_roles.* FROM pg_roles",
        "SELECT rolconfig, 1. FROM pg_roles",
        "SELECT rolconfig, a.is distinct FROM audit a, pg_roles",
        "SELECT substring((SELECT max(rolconfig::text) FROM audit, pg_roles) FROM 1)",
        "SELECT (SELECT max(rolconfig::text) FROM audit a JOIN audit b ON mode() WITHIN GROUP (ORDER BY o.n) = 2, pg_roles)
         FROM audit o",
        "(WITH pg_roles AS (SELECT '{}'::text[]) TABLE pg_roles) UNION SELECT rolconfig FROM pg_roles",
    ];
    let reads = places.map(|from| format!("SELECT rolconfig FROM {from}"));
    for sql in reads.iter().map(String::as_str).chain(others) {
        assert_contains(&db.sql(sql), SECRET);
        let rows = mcp.rows(sql);
        assert!(
            rows.contains("(hidden)") && !rows.contains(SECRET),
            "{sql}: {rows}"
        );
    }

    // The failed cast quotes the value that the write saw.
    let cast = "rolconfig[1]::int = audit.id";
    for sql in [
        format!("DELETE FROM audit USING pg_roles WHERE {cast}"),
        format!("DELETE FROM audit USING audit b, pg_roles WHERE {cast}"),
        format!("DELETE FROM audit USING (pg_roles CROSS JOIN audit b) WHERE {cast}"),
        format!("UPDATE audit SET n = 1, pg_user = 'x' FROM audit b, pg_roles WHERE {cast}"),
        format!("MERGE INTO audit USING pg_roles ON {cast} WHEN MATCHED THEN DELETE"),
    ] {
        assert_contains(&db.try_sql(&sql).unwrap_err(), SECRET);
        let error = mcp.call("execute_write", json!({"query": sql})).error();
        assert!(
            error.contains("(hidden)") && !error.contains(SECRET),
            "{sql}: {error}"
        );
    }
    // The CTE's scope ends before RETURNING.
    let sql = "INSERT INTO copied WITH pg_roles AS (SELECT 1) TABLE pg_roles
               RETURNING (SELECT max(rolconfig[1]) FROM pg_roles)::int";
    assert_contains(&db.try_sql(sql).unwrap_err(), SECRET);
    assert_lacks(
        &mcp.call("execute_write", json!({"query": sql})).error(),
        SECRET,
    );

    for (sql, rows) in [
        ("SELECT id, pg_user, n FROM audit", r#"[[1,"ann",2]]"#),
        (
            "SELECT count(pg_user) FROM audit GROUP BY id, pg_user ORDER BY id, pg_user",
            "[[1]]",
        ),
        (
            "SELECT trim('a' FROM pg_user), 'x' IS DISTINCT FROM pg_user FROM audit",
            r#"[["nn",true]]"#,
        ),
        (
            "SELECT a.id FROM audit a JOIN audit b USING (pg_user, n) WHERE (pg_user) IN ('x', pg_user)",
            "[[1]]",
        ),
        (
            "SELECT id FROM audit JOIN abs(1) ON (pg_user < 'b'), concat(1, pg_user) c (pg_stats)",
            "[[1]]",
        ),
        (
            "WITH a AS (SELECT 1), pg_stats AS (SELECT 7 AS n) SELECT pg_stats.n FROM a, pg_stats",
            "[[7]]",
        ),
        (
            "WITH pg_stats (n) AS MATERIALIZED (SELECT 7), b AS (TABLE pg_stats) TABLE b",
            "[[7]]",
        ),
        (
            "WITH RECURSIVE a AS (TABLE pg_user), pg_user AS (SELECT 7) TABLE a",
            "[[7]]",
        ),
    ] {
        assert_eq!(mcp.rows(sql), rows, "{sql}");
    }
    let insert = "INSERT INTO copied (id, pg_user) SELECT id, pg_user FROM audit
                  ON CONFLICT (id) DO UPDATE SET id = 2, pg_user = 'x'";
    mcp.call("execute_write", json!({"query": insert})).ok();
    assert_eq!(mcp.rows("TABLE copied"), r#"[[1,"ann"]]"#);
}

fn postgres_hides_no_name_behind_a_colon() {
    let db =
        postgres::database("CREATE SEQUENCE steps; CREATE TABLE staff AS SELECT 2 AS wage, 2 AS n");
    let mut mcp = serve(&db.dsn(), "blocked_keywords = ['wage']");
    assert_eq!(
        mcp.rows("SELECT cardinality((ARRAY[1, 2, 3])[1:n]) FROM staff"),
        "[[2]]"
    );
    assert_contains(
        &mcp.query("SELECT (ARRAY[1, 2, 3])[1:wage] FROM staff")
            .error(),
        "blocked_keywords",
    );
    assert_contains(
        &mcp.query("SELECT (ARRAY[1])[1:nextval('steps')]").error(),
        "refused:",
    );
}

fn mysql_keeps_its_credentials(flavor: Flavor) {
    let history = "--performance-schema-consumer-events-statements";
    let server = mysql::Server::start(
        flavor,
        &[
            &format!("--report-password={SECRET}"),
            "--performance-schema=ON",
            &format!("{history}-current=ON"),
            &format!("{history}-history-long=ON"),
        ],
    );
    let db = server.database("");
    let mut mcp = serve(&db.dsn(), "");
    let schema = if flavor == Flavor::MySql {
        "performance_schema"
    } else {
        "information_schema"
    };
    let listed =
        format!("SELECT * FROM {schema}.global_variables WHERE variable_name LIKE 'report_p%'");
    let table = format!("{schema}.global_variables");
    let qualified =
        format!("SELECT {table}.* FROM {table} WHERE {table}.variable_name LIKE 'report_p%'");
    let joined = format!(
        "WITH global_variables AS (SELECT 1 AS session_variables) SELECT v.*, session_variables
         FROM ({table} v CROSS JOIN global_variables) WHERE variable_name LIKE 'report_p%'"
    );
    let shown = [
        &listed,
        &qualified,
        &joined,
        "SHOW VARIABLES LIKE 'report%'",
        "SHOW GLOBAL VARIABLES WHERE Variable_name LIKE 'rep%' OR 0",
    ];
    for sql in shown {
        assert_contains(&db.sql(sql), SECRET);
        let rows = mcp.rows(sql);
        assert_contains(&rows.to_lowercase(), "report_port");
        assert_lacks(&rows, SECRET);
    }
    assert_lacks(&mcp.rows("SHOW VARIABLES"), SECRET);

    let set = if flavor == Flavor::MySql {
        format!("'{SECRET}'")
    } else {
        format!("PASSWORD('{SECRET}')")
    };
    db.sql(&format!(
        "CREATE USER clerk IDENTIFIED\nBY '{SECRET}'; SET PASSWORD FOR clerk = {set}; SELECT 'harmless'"
    ));
    let texts = "SELECT sql_text FROM performance_schema.events_statements_history_long WHERE sql_text LIKE '%l%'";
    // MySQL takes the passwords out by itself.
    assert_eq!(db.sql(texts).contains(SECRET), flavor != Flavor::MySql);
    assert_contains(&mcp.rows(texts), "'harmless'");
    assert_lacks(&mcp.rows(texts), SECRET);
    let own = "SELECT count(*) FROM information_schema.PROCESSLIST WHERE ID = CONNECTION_ID() AND 'identified by' > ''";
    assert_eq!(mcp.rows(own), "[[1]]");
    for sql in [
        "SELECT @@report_password",
        "SELECT @@GLOBAL.`report_password`",
        "SELECT @@global.'report_password'",
        "SELECT * FROM mysql.user",
        "SHOW CREATE USER CURRENT_USER",
        "SHOW GRANTS",
    ] {
        assert_contains(&mcp.query(sql).error(), "refused:");
    }
}

fn sqlite_blocks_a_name_in_any_quotes() {
    let scratch = Scratch::new();
    let setup = "CREATE TABLE staff AS SELECT 1 AS id; CREATE TABLE LH_001 AS SELECT 1 AS id;
                 CREATE TABLE job AS SELECT 1 AS id, 'staff' AS kind, 9 AS wage";
    let path = scratch.sqlite("erp.db", setup);
    let mut open = Mcp::serve(&[&path]);
    let mut mcp = serve(&path, "blocked_keywords = ['staff', 'LH_*', 'wage']");
    for sql in [
        "SELECT * FROM 'staff'",
        "SELECT * FROM main.'STAFF'",
        "SELECT * FROM job JOIN job j ON j.id IN (1), ('staff')",
        "SELECT id FROM job WHERE id IN 'staff'",
        "SELECT job.'wage' FROM job",
        "SELECT id FROM job JOIN (SELECT 9 AS 'x', * FROM job) USING (id, 'wage')",
        "SELECT * FROM [lh_001]",
    ] {
        open.query(sql).ok();
        assert_contains(&mcp.query(sql).error(), "blocked_keywords");
    }
    assert_eq!(
        mcp.rows("SELECT id, 'staff' FROM job WHERE kind IN ('x', 'staff')"),
        r#"[[1,"staff"]]"#
    );
}

/// The guard answers before a connection is made, so no server is needed.
fn mongodb_and_graphql_take_patterns() {
    let keys = "blocked_keywords = ['LH_*']\nquery_timeout = '1s'";
    let mongodb = serve(&format!("mongodb://127.0.0.1:{}/plant", free_port()), keys);
    let graphql = serve(
        &format!("http://127.0.0.1:{}/", free_port()),
        &format!("type = 'graphql'\n{keys}"),
    );
    for (mut mcp, query) in [
        (mongodb, r#"{"collection": "t", "filter": {"a.NAME": 1}}"#),
        (graphql, "{ a { NAME } }"),
    ] {
        assert_contains(
            &mcp.query(&query.replace("NAME", "lh_1")).error(),
            "blocked_keywords",
        );
        assert_lacks(
            &mcp.query(&query.replace("NAME", "alh_1")).error(),
            "blocked_keywords",
        );
    }
}
