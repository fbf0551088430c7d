-- The `demo:` database: one week at an invented bottling plant. Every value follows from a row's number.
BEGIN;
CREATE TABLE lines (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL UNIQUE,
  hall TEXT NOT NULL,
  bottles_per_hour INTEGER NOT NULL
);
CREATE TABLE machines (
  id INTEGER PRIMARY KEY,
  line_id INTEGER NOT NULL REFERENCES lines,
  name TEXT NOT NULL UNIQUE,
  kind TEXT NOT NULL,
  installed_on DATE NOT NULL
);
CREATE TABLE operators (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  email TEXT NOT NULL UNIQUE,
  shift TEXT NOT NULL DEFAULT 'day'
);
CREATE TABLE work_orders (
  id INTEGER PRIMARY KEY,
  line_id INTEGER NOT NULL REFERENCES lines,
  operator_id INTEGER NOT NULL REFERENCES operators,
  product TEXT NOT NULL,
  planned INTEGER NOT NULL,
  produced INTEGER NOT NULL DEFAULT 0,
  scrapped INTEGER NOT NULL DEFAULT 0,
  status TEXT NOT NULL DEFAULT 'planned',
  starts_at DATETIME NOT NULL
);
CREATE TABLE downtime (
  id INTEGER PRIMARY KEY,
  machine_id INTEGER NOT NULL REFERENCES machines,
  reported_by INTEGER REFERENCES operators,
  started_at DATETIME NOT NULL,
  minutes INTEGER NOT NULL,
  reason TEXT NOT NULL
);
CREATE TABLE readings (
  machine_id INTEGER NOT NULL REFERENCES machines,
  taken_at DATETIME NOT NULL,
  temperature_c REAL NOT NULL,
  vibration_mm_s REAL NOT NULL,
  PRIMARY KEY (machine_id, taken_at)
) WITHOUT ROWID;
CREATE INDEX work_orders_by_line ON work_orders (line_id, starts_at);
CREATE INDEX downtime_by_machine ON downtime (machine_id, started_at);
CREATE VIEW downtime_by_line AS
  SELECT l.name AS line, count(*) AS stops, sum(d.minutes) AS minutes
  FROM downtime d JOIN machines m ON m.id = d.machine_id JOIN lines l ON l.id = m.line_id
  GROUP BY l.id;

INSERT INTO lines VALUES (1, 'Still water', 'North', 12000), (2, 'Sparkling', 'North', 9000), (3, 'Juice', 'South', 6000);

WITH kinds(n, kind) AS (VALUES (1, 'Rinser'), (2, 'Filler'), (3, 'Capper'), (4, 'Labeller'))
INSERT INTO machines
SELECT (id - 1) * 4 + n, id, kind || ' ' || id, lower(kind), date('2016-02-15', (id * 700 + n * 45) || ' days')
FROM lines, kinds;

INSERT INTO operators VALUES
  (1, 'Ayşe Demir', 'ayse.demir@example.com', 'day'),
  (2, 'Tomás Rivera', 'tomas.rivera@example.com', 'day'),
  (3, 'Mei Tanaka', 'mei.tanaka@example.com', 'day'),
  (4, 'Jonas Berg', 'jonas.berg@example.com', 'night'),
  (5, 'Amara Okafor', 'amara.okafor@example.com', 'night'),
  (6, 'Priya Nair', 'priya.nair@example.com', 'night');

-- Two shifts a day on each line. The last shift has not started, and the one before it is half done.
WITH RECURSIVE shifts(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM shifts WHERE n < 13),
  products(line, product) AS (VALUES (1, 'Spring water'), (2, 'Soda water'), (3, 'Apple juice'))
INSERT INTO work_orders
SELECT 1000 + n * 3 + id, id, id + n % 2 * 3, product || iif(n % 3, ' 0.5 l', ' 1.5 l'), bottles_per_hour * 10,
  (bottles_per_hour * 10 - (n * 7 + id * 3) % 11 * 240) * min(13 - n, 2) / 2,
  (60 + (n * 37 + id * 91) % 170 * id) * min(13 - n, 2) / 2,
  CASE n WHEN 13 THEN 'planned' WHEN 12 THEN 'running' ELSE 'done' END,
  datetime('2025-03-03 06:00', (n * 12) || ' hours')
FROM shifts, lines JOIN products ON line = id;

-- Filler 2 has a failing bearing: it stops ever longer, and its vibration climbs all week.
WITH RECURSIVE stops(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM stops WHERE n < 40)
INSERT INTO downtime
SELECT n, iif(n % 4, n * 5 % 12 + 1, 6), iif(n % 9, n % 6 + 1, NULL),
  datetime('2025-03-03 06:00', (n * 217) || ' minutes'), iif(n % 4, 4 + n * 13 % 22, 10 + n * 2),
  CASE WHEN n % 4 = 0 THEN 'Bearing overheated' WHEN n % 5 = 0 THEN 'Changeover'
    WHEN n % 3 = 0 THEN 'Sensor fault' ELSE 'Bottle jam' END
FROM stops;

WITH RECURSIVE samples(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM samples WHERE n < 25)
INSERT INTO readings
SELECT id, datetime('2025-03-03 06:00', (n * 6) || ' hours'),
  (380 + id % 4 * 35 + (n * 17 + id * 5) % 23 + iif(id = 6, n * 9, 0)) / 10.0,
  (140 + (n * 29 + id * 11) % 45 + iif(id = 6, n * 21, 0)) / 100.0
FROM machines, samples;
COMMIT;
ANALYZE;
