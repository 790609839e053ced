-- A synthetic lab's database, which stores its values in the ways that mislead a natural query.
CREATE TABLE researchers (id INTEGER PRIMARY KEY, name TEXT);
INSERT INTO researchers (name) VALUES ('Zoë Müller'), ('Łukasz Søren'), ('Ana Lima'), ('Zoe Miller');

-- Times in Unix milliseconds, numbers as text, and a join that is not declared.
CREATE TABLE runs (id INTEGER PRIMARY KEY, researcher INTEGER, start_time BIGINT, score TEXT);
WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 200)
INSERT INTO runs SELECT i, 1 + i * i % 7 % 4, (unixepoch('2026-01-01') + i * 50000) * 1000, format('%.2f', i * 7919 % 25733 / 100.0) FROM n;

-- An empty string for a missing number, and dates with the month first.
CREATE TABLE weather (id INTEGER PRIMARY KEY, day TEXT, gust INTEGER);
WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 400)
INSERT INTO weather SELECT i, strftime('%m/%d/%Y', '2025-01-01', i || ' days'), iif(i % 4, 10 + i * 31 % 25, '') FROM n;

-- A foreign key of two columns.
CREATE TABLE wells (plate INTEGER, position INTEGER, medium TEXT, PRIMARY KEY (plate, position));
CREATE TABLE samples (id INTEGER PRIMARY KEY, plate INTEGER, position INTEGER, FOREIGN KEY (plate, position) REFERENCES wells);
WITH RECURSIVE n(i) AS (VALUES (0) UNION ALL SELECT i + 1 FROM n WHERE i < 59)
INSERT INTO wells SELECT i / 12, i % 12, iif(i % 7 < 2, 'agar', 'broth') FROM n;
WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 300)
INSERT INTO samples SELECT i, i % 5, i * i % 12 FROM n;

-- Too long for a profile to read whole.
CREATE TABLE readings (id INTEGER PRIMARY KEY, day TEXT, sensor INTEGER, celsius REAL);
WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 700000)
INSERT INTO readings SELECT i, date('2024-01-01', (i / 800) || ' days'), i % 16, 18 + i % 50 / 10.0 FROM n;

-- Sound data, on which the natural query is wrong all the same.
CREATE TABLE grants (id INTEGER PRIMARY KEY, state TEXT, amount INTEGER);
WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 40)
INSERT INTO grants SELECT i, iif(i % 7, 'Active', 'Canceled'), 1000 + i * 37 % 500 FROM n;
CREATE TABLE payments (id INTEGER PRIMARY KEY, grant_id INTEGER REFERENCES grants, paid_at TEXT);
WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 130)
INSERT INTO payments SELECT i, nullif(i % 31, 0), datetime('2026-01-01', (i * 11) || ' hours') FROM n;

-- A collation that only the lab's own program has.
CREATE TABLE reagents (id INTEGER PRIMARY KEY, name TEXT COLLATE NOCASE, stock INTEGER);
INSERT INTO reagents (name, stock) VALUES ('Ethanol', 42), ('Methanol', 7), ('Saline', 19);
PRAGMA writable_schema = ON;
UPDATE sqlite_schema SET sql = replace(sql, 'NOCASE', 'unicase') WHERE name = 'reagents';
