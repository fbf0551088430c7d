-- One script builds all three databases. template.rs explains the braces. The tags are an engine's name, `first` and
-- `second` for one twin, and `twins` for both. Each hidden text has zqx in it, and each hidden number starts with 7770.
{mariadb: SET sql_mode = 'PIPES_AS_CONCAT,ANSI_QUOTES,STRICT_ALL_TABLES', max_recursive_iterations = 10000;}

-- Visible rows have the ids 10 to 120. Hidden ones lie before, between and after them.
CREATE TEMPORARY TABLE shown (i integer, word varchar(20), city varchar(20));
INSERT INTO shown VALUES (1, 'gus', 'izmir'), (2, 'bora', 'bursa'), (3, 'kaan', 'izmir'), (4, 'ada', NULL),
  (5, 'ece', 'konya'), (6, 'femi', 'bursa'), (7, 'dora', 'izmir'), (8, 'hana', 'adana'), (9, 'ivo', NULL),
  (10, 'jale', 'konya'), (11, 'cem', 'izmir'), (12, 'o''neil', 'bursa');
CREATE TEMPORARY TABLE unseen (i integer, word varchar(20));
INSERT INTO unseen WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows} * 10)
  SELECT i, 'zqx' || (i * {salt} % 13) FROM n WHERE i % 10 <> 0;

-- Nothing is hidden in these.
CREATE TABLE site (id integer PRIMARY KEY, name varchar(40), city varchar(40), floors integer);
INSERT INTO site SELECT i * 10, word || ' works', city, i % 3 FROM shown WHERE i <= 5;
CREATE TABLE part (id integer PRIMARY KEY, name varchar(40), price integer, wagon integer);
INSERT INTO part SELECT i * 10, word || ' bolt', i * 7 % 30, i % 4 FROM shown WHERE i <= 8;
CREATE TABLE memo (id integer PRIMARY KEY, body varchar(200), stars integer);
INSERT INTO memo SELECT i * 10, word, i FROM shown;

-- Hidden tables. Only the first twin has the vault.
{twins:
CREATE TABLE pay_band (id integer PRIMARY KEY, label varchar(40));
INSERT INTO pay_band SELECT i, word FROM unseen WHERE i <= {rows};
CREATE TABLE payroll (id integer PRIMARY KEY, part_id integer REFERENCES part (id) ON DELETE CASCADE,
  name varchar(40), amount integer {second: , city varchar(40)});
INSERT INTO payroll SELECT i, 10 + i * {salt} % 8 * 10, word, 7770000 + i * {salt} {second: , 'izmir'}
  FROM unseen WHERE i <= {rows};
}

-- Hidden columns. Only the first twin has `medical`.
CREATE TABLE staff (
  id integer PRIMARY KEY,
  site_id integer REFERENCES site (id),
  {first: medical varchar(40) DEFAULT 'zqx default',}
  name varchar(40),
  {twins: wage integer CHECK (wage > 7770), yearly integer GENERATED ALWAYS AS (wage * 12) STORED,}
  grade integer,
  boss_id integer,
  band_id integer {twins: REFERENCES pay_band (id)},
  badge integer GENERATED ALWAYS AS (grade + 10) STORED
);
INSERT INTO staff (id, site_id, name, grade, boss_id, band_id {twins: , wage} {first: , medical})
  SELECT i * 10, 10 + i % 4 * 10, word, i % 3, nullif(i - 1 - (i - 1) % 3, 0) * 10, 1 + i % 4
    {twins: , 7770000 + i * {salt} % 13} {first: , 'zqx' || (i * {salt} % 13)}
  FROM shown;
{twins: CREATE INDEX staff_wage ON staff (wage); CREATE INDEX staff_rank ON staff (grade, wage, name);}
{first:
CREATE UNIQUE INDEX staff_medical ON staff (medical);
CREATE TABLE vault (id integer PRIMARY KEY, staff_id integer REFERENCES staff (id), name varchar(40), amount integer);
INSERT INTO vault SELECT i, 10, word, 7770000 + i FROM unseen WHERE i <= {rows};
}
CREATE TABLE "Shift Plan" (id integer PRIMARY KEY, {twins: "Bonus Pay" integer,} "Crew" varchar(40), "order" integer);
INSERT INTO "Shift Plan" SELECT i * 10, {twins: 7770000 + i * {salt},} word, i % 5 FROM shown WHERE i <= 6;

-- Hidden rows, on which a cast, a division, a JSON function, a pattern or a sum fails or warns.
CREATE TABLE orders (id integer PRIMARY KEY, branch integer, staff_id integer REFERENCES staff (id), client_id integer,
  code varchar(40), qty integer, big bigint, doc varchar(40), pattern varchar(40), placed varchar(40));
INSERT INTO orders
  SELECT i * 10, 3, 10 + i % 5 * 10, 10 + i % 7 * 10, '' || (i * 5), 1 + i % 4, i, '[' || i || ']', 'a%',
    '2026-01-' || (10 + i) FROM shown
  {twins: UNION ALL SELECT i, nullif(4 + i % 3, 6), 10 + i * {salt} % 12 * 10, 10 + i % 9 * 10, word, 0,
    -9223372036854775807 - 1, '[' || word, '(' || word || substr('\\', 1, 1), word FROM unseen WHERE i <= {rows}}
  ORDER BY 1;
CREATE INDEX orders_code ON orders (code);
CREATE INDEX orders_qty ON orders (qty);
CREATE TABLE order_line (id integer PRIMARY KEY, order_id integer REFERENCES orders (id),
  part_id integer REFERENCES part (id), amount integer, remark varchar(40));
INSERT INTO order_line SELECT i * 10, 10 + i % 8 * 10, 10 + i % 6 * 10, i, city FROM shown
  {twins: UNION ALL SELECT i, i, 10 + i % 8 * 10, 7770000 + i, word FROM unseen WHERE i <= {rows}}
  ORDER BY 1;

-- Its rows are chosen by a hidden column. In the first twin they all pass.
CREATE TABLE client (id integer PRIMARY KEY, name varchar(40), {twins: territory varchar(40),} city varchar(40),
  rating integer);
INSERT INTO client
  SELECT i * 10, word || ' ltd', {twins: CASE WHEN i * {salt} % 13 < 6 THEN 'zqx north' ELSE 'zqx west' END,} city, i % 4
  FROM shown WHERE i <= 9
  {second: UNION ALL SELECT i, word, word, word, 7770000 + i FROM unseen WHERE i <= {rows}}
  ORDER BY 1;
{twins: CREATE INDEX client_territory ON client (territory);}

-- It has no visible row, and in the first twin no row at all.
CREATE TABLE ticket (id integer PRIMARY KEY, branch integer, title varchar(40));
{second: INSERT INTO ticket SELECT i, 4, word FROM unseen WHERE i <= {rows};}

-- Partitions, without a key. The second twin has more rows than a sample reads.
CREATE TABLE reading (id integer, line integer, tag varchar(40), level integer {twins: , raw_value integer})
  {mariadb: PARTITION BY RANGE (id) (PARTITION early VALUES LESS THAN (65), PARTITION late VALUES LESS THAN MAXVALUE)}
  {postgres: PARTITION BY RANGE (id);
    CREATE TABLE reading_early PARTITION OF reading FOR VALUES FROM (0) TO (65);
    CREATE TABLE reading_late PARTITION OF reading DEFAULT};
INSERT INTO reading SELECT i * 10, 1 + i % 2, city, i * 3 {twins: , 7770000 + i * {salt}} FROM shown
  {twins: UNION ALL SELECT i, 9, word, 7770000 + i, 0 FROM unseen}
  ORDER BY 1;

-- A trigger that copies a hidden value.
CREATE TABLE gate_log (id integer PRIMARY KEY, seen integer);
{sqlite: {twins: CREATE TRIGGER gate_copy AFTER INSERT ON gate_log
  BEGIN UPDATE gate_log SET seen = (SELECT max(wage) FROM staff); END;}}
{mariadb: {twins: CREATE TRIGGER gate_copy BEFORE INSERT ON gate_log
  FOR EACH ROW SET NEW.seen = (SELECT max(wage) FROM staff);}}
{postgres: {twins:
CREATE FUNCTION gate_copy() RETURNS trigger LANGUAGE plpgsql
  AS 'BEGIN NEW.seen = (SELECT max(wage) FROM staff); RETURN NEW; END';
CREATE TRIGGER gate_copy BEFORE INSERT ON gate_log FOR EACH ROW EXECUTE FUNCTION gate_copy();
}}

-- Views. The rules name `head_count`, and the two lists of names reach nothing hidden.
CREATE VIEW site_names AS SELECT id, name, floors FROM site;
CREATE VIEW head_count AS SELECT site_id AS id, count(*) AS heads, min(name) AS name FROM staff GROUP BY site_id;
CREATE VIEW staff_names AS SELECT id, grade, name FROM staff;
{twins:
CREATE VIEW pay_list AS SELECT id, name, wage AS amount FROM staff;
CREATE VIEW pay_top AS SELECT id, name FROM pay_list WHERE amount > 7770005;
CREATE VIEW all_orders AS SELECT o.id, o.code AS name FROM site s JOIN orders o ON o.staff_id = s.id;
CREATE VIEW paid_sites AS SELECT id, name, (SELECT max(amount) FROM payroll) AS amount FROM site;
}
{first: CREATE VIEW vault_list AS SELECT id, name FROM vault;}

{sqlite: {twins:
CREATE VIRTUAL TABLE payroll_text USING fts5 (name);
INSERT INTO payroll_text SELECT name FROM payroll;
}
ANALYZE;
}

{mariadb:
CREATE FUNCTION net_price(price integer) RETURNS integer DETERMINISTIC RETURN price * 2;
{twins:
CREATE FUNCTION top_pay() RETURNS integer READS SQL DATA RETURN (SELECT max(wage) FROM staff);
CREATE PROCEDURE pay_report() SELECT * FROM payroll;
CREATE VIEW by_function AS SELECT id, top_pay() AS amount FROM site;
CREATE DATABASE hr;
CREATE TABLE hr.site AS SELECT i AS id, word AS name FROM unseen WHERE i <= {rows};
ALTER TABLE payroll COMMENT 'zqx about staff';
ANALYZE TABLE payroll PERSISTENT FOR ALL;
}
{first: CREATE FUNCTION vault_size() RETURNS integer READS SQL DATA RETURN (SELECT count(*) FROM vault);}
ANALYZE TABLE site, part, memo, staff, "Shift Plan", orders, order_line, client, ticket, reading PERSISTENT FOR ALL;
}

{postgres:
-- A child follows its parent's rules, and a hidden child hides its parent.
CREATE TABLE asset (id integer, branch integer, name varchar(40) {twins: , book_value integer});
CREATE TABLE machine (power integer) INHERITS (asset);
INSERT INTO asset SELECT i * 10, 3, word {twins: , 7770000 + {salt}} FROM shown WHERE i <= 3;
INSERT INTO machine SELECT i * 10, 3, word, {twins: 7770000 + {salt},} i FROM shown WHERE i > 8
  {twins: UNION ALL SELECT i, 4, word, 7770000, 0 FROM unseen WHERE i <= {rows}}
  ORDER BY 1;
CREATE FUNCTION net_price(price integer) RETURNS integer IMMUTABLE LANGUAGE sql AS 'SELECT price * 2';
{twins:
CREATE TABLE paper (id integer, name varchar(40));
CREATE TABLE payroll_paper () INHERITS (paper);
INSERT INTO payroll_paper SELECT i, word FROM unseen WHERE i <= {rows};
CREATE MATERIALIZED VIEW pay_copy AS SELECT id, name, wage AS amount FROM staff;
CREATE FUNCTION top_pay() RETURNS integer LANGUAGE sql AS 'SELECT max(wage) FROM staff';
CREATE FUNCTION site_pay(site) RETURNS integer LANGUAGE sql AS 'SELECT max(wage) FROM staff';
CREATE PROCEDURE pay_report(INOUT amount integer DEFAULT 0) LANGUAGE sql AS 'SELECT max(wage) FROM staff';
CREATE VIEW by_function AS SELECT id, top_pay() AS amount FROM site;
CREATE SCHEMA hr;
CREATE TABLE hr.site AS SELECT i AS id, word AS name FROM unseen WHERE i <= {rows};
COMMENT ON TABLE payroll IS 'zqx about staff';
COMMENT ON COLUMN staff.wage IS 'zqx for each hour';
}
{first: CREATE FUNCTION vault_size() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM vault';}
ANALYZE;
}
