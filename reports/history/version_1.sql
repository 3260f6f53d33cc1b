-- A history as version 1 wrote it, from sqlite3's .dump. Every release must open it: never edit it.
PRAGMA application_id = 1297173320;
PRAGMA user_version = 1;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE runs (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE) STRICT;
INSERT INTO runs VALUES(1,'1');
INSERT INTO runs VALUES(2,'2');
INSERT INTO runs VALUES(3,'3');
CREATE TABLE legs (
  id INTEGER PRIMARY KEY, run INTEGER NOT NULL REFERENCES runs, name TEXT NOT NULL,
  revision TEXT NOT NULL, time INTEGER NOT NULL,
  ran INTEGER NOT NULL DEFAULT 0, interrupted INTEGER NOT NULL DEFAULT 0,
  tests INTEGER NOT NULL DEFAULT 0,
  UNIQUE (run, name)) STRICT;
INSERT INTO legs VALUES(1,1,'asan','c1',86400,1,0,2);
INSERT INTO legs VALUES(2,1,'release','c1',86400,1,0,2);
INSERT INTO legs VALUES(3,1,'tsan','c1',86400,1,0,2);
INSERT INTO legs VALUES(4,2,'asan','c2',172800,1,0,2);
INSERT INTO legs VALUES(5,2,'release','c2',172800,1,0,2);
INSERT INTO legs VALUES(6,2,'tsan','c2',172800,1,0,2);
INSERT INTO legs VALUES(7,3,'asan','c3',259200,1,0,2);
INSERT INTO legs VALUES(8,3,'release','c3',259200,1,0,0);
INSERT INTO legs VALUES(9,3,'tsan','c3',259200,1,0,0);
INSERT INTO legs VALUES(10,3,'coverage','c3',259200,1,0,1);
CREATE TABLE shards (
  leg INTEGER REFERENCES legs, total INTEGER, number INTEGER,
  PRIMARY KEY (leg, total, number)) STRICT, WITHOUT ROWID;
INSERT INTO shards VALUES(10,2,1);
CREATE TABLE tests (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE) STRICT;
INSERT INTO tests VALUES(1,'Endpoint.HasNoQps');
INSERT INTO tests VALUES(2,'Lane.Fences');
INSERT INTO tests VALUES(3,'flap');
CREATE TABLE tests_run (
  test INTEGER REFERENCES tests, leg INTEGER REFERENCES legs,
  PRIMARY KEY (test, leg)) STRICT, WITHOUT ROWID;
INSERT INTO tests_run VALUES(1,1);
INSERT INTO tests_run VALUES(1,2);
INSERT INTO tests_run VALUES(1,3);
INSERT INTO tests_run VALUES(1,4);
INSERT INTO tests_run VALUES(1,5);
INSERT INTO tests_run VALUES(1,6);
INSERT INTO tests_run VALUES(1,7);
INSERT INTO tests_run VALUES(2,1);
INSERT INTO tests_run VALUES(2,2);
INSERT INTO tests_run VALUES(2,3);
INSERT INTO tests_run VALUES(2,4);
INSERT INTO tests_run VALUES(2,5);
INSERT INTO tests_run VALUES(2,6);
INSERT INTO tests_run VALUES(2,7);
INSERT INTO tests_run VALUES(3,10);
CREATE TABLE failures (
  signature TEXT PRIMARY KEY, run INTEGER NOT NULL REFERENCES runs,
  reproducible INTEGER NOT NULL, detail TEXT NOT NULL CHECK (json_valid(detail))) STRICT;
INSERT INTO failures VALUES('v1-00000000000000aa',3,1,'{"signature":"v1-00000000000000aa","kind":"leak","title":"1-byte leak in Endpoint::construct","tests":["Endpoint.HasNoQps"],"frames":["Endpoint::construct","connect"],"location":"endpoint.cpp:41","files":["asan.log"],"excerpt":"Direct leak of 1 byte(s)\n","reproduce":"ci/test asan -R Endpoint.HasNoQps","count":1,"nature":"program"}');
INSERT INTO failures VALUES('v1-00000000000000cc',3,1,'{"signature":"v1-00000000000000cc","kind":"download","title":"a download timed out","tests":[],"frames":[],"location":"","files":[],"excerpt":"","reproduce":"ci/nightly release","count":1,"nature":"infrastructure"}');
INSERT INTO failures VALUES('v1-00000000000000bb',3,1,'{"signature":"v1-00000000000000bb","kind":"compile-error","title":"lane.cpp: no member named ''fence''","tests":[],"frames":[],"location":"","files":[],"excerpt":"","reproduce":"ci/nightly tsan","count":1,"nature":"build"}');
CREATE TABLE sightings (
  signature TEXT REFERENCES failures, leg INTEGER REFERENCES legs,
  PRIMARY KEY (signature, leg)) STRICT, WITHOUT ROWID;
INSERT INTO sightings VALUES('v1-00000000000000aa',4);
INSERT INTO sightings VALUES('v1-00000000000000aa',7);
INSERT INTO sightings VALUES('v1-00000000000000bb',9);
INSERT INTO sightings VALUES('v1-00000000000000cc',8);
CREATE TABLE failing_tests (
  signature TEXT REFERENCES failures, test TEXT,
  PRIMARY KEY (signature, test)) STRICT, WITHOUT ROWID;
INSERT INTO failing_tests VALUES('v1-00000000000000aa','Endpoint.HasNoQps');
CREATE TABLE campaigns (
  leg INTEGER NOT NULL REFERENCES legs, scenario TEXT NOT NULL, variant TEXT NOT NULL,
  verdict TEXT NOT NULL, runs INTEGER NOT NULL, seeds TEXT NOT NULL,
  PRIMARY KEY (leg, scenario, variant, verdict)) STRICT;
INSERT INTO campaigns VALUES(10,'flap','sim','pass',6,'1-6');
CREATE TABLE faults (name TEXT PRIMARY KEY, fired INTEGER NOT NULL) STRICT;
INSERT INTO faults VALUES('kill',12);
CREATE TABLE benchmarks (
  name TEXT, baseline TEXT, leg INTEGER REFERENCES legs, ratio REAL NOT NULL,
  PRIMARY KEY (name, baseline, leg)) STRICT, WITHOUT ROWID;
INSERT INTO benchmarks VALUES('tcp-write','iperf3',10,0.75);
COMMIT;
