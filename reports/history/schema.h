// The tables of a history. A new file is created as version 1 and then migrated, so to change the
// schema, add a migration.
#pragma once

#include <array>
#include <cstdint>

namespace moonquake::reports {

inline constexpr std::uint32_t kHistoryApplicationId = 0x4D514B48;  // "MQKH"

inline constexpr const char* kHistoryTables = R"(
CREATE TABLE runs (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE) STRICT;
-- One leg of one run.
CREATE TABLE legs (
  id INTEGER PRIMARY KEY, run INTEGER NOT NULL REFERENCES runs, name TEXT NOT NULL,
  revision TEXT NOT NULL, time INTEGER NOT NULL,
  ran INTEGER NOT NULL DEFAULT 0, interrupted INTEGER NOT NULL DEFAULT 0,
  tests INTEGER NOT NULL DEFAULT 0,
  UNIQUE (run, name)) STRICT;
CREATE TABLE shards (
  leg INTEGER REFERENCES legs, total INTEGER, number INTEGER,
  PRIMARY KEY (leg, total, number)) STRICT, WITHOUT ROWID;

CREATE TABLE tests (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE) STRICT;
CREATE TABLE tests_run (
  test INTEGER REFERENCES tests, leg INTEGER REFERENCES legs,
  PRIMARY KEY (test, leg)) STRICT, WITHOUT ROWID;

-- `detail` is the failure as the latest run to see it did.
CREATE TABLE failures (
  signature TEXT PRIMARY KEY, run INTEGER NOT NULL REFERENCES runs,
  reproducible INTEGER NOT NULL, detail TEXT NOT NULL CHECK (json_valid(detail))) STRICT;
CREATE TABLE sightings (
  signature TEXT REFERENCES failures, leg INTEGER REFERENCES legs,
  PRIMARY KEY (signature, leg)) STRICT, WITHOUT ROWID;
CREATE TABLE failing_tests (
  signature TEXT REFERENCES failures, test TEXT,
  PRIMARY KEY (signature, test)) STRICT, WITHOUT ROWID;

-- `seeds` are ranges, "1-40 42-42". `variant` is the mode and the options.
CREATE TABLE campaigns (
  leg INTEGER NOT NULL REFERENCES legs, scenario TEXT NOT NULL, variant TEXT NOT NULL,
  verdict TEXT NOT NULL, runs INTEGER NOT NULL, seeds TEXT NOT NULL,
  PRIMARY KEY (leg, scenario, variant, verdict)) STRICT;
CREATE TABLE faults (name TEXT PRIMARY KEY, fired INTEGER NOT NULL) STRICT;
CREATE TABLE benchmarks (
  name TEXT, baseline TEXT, leg INTEGER REFERENCES legs, ratio REAL NOT NULL,
  PRIMARY KEY (name, baseline, leg)) STRICT, WITHOUT ROWID;
)";

/// The first entry migrates from version 1 to version 2.
inline constexpr std::array kHistoryMigrations = {R"(
ALTER TABLE benchmarks ADD COLUMN noise REAL NOT NULL DEFAULT 0;
ALTER TABLE benchmarks ADD COLUMN lower_is_better INTEGER NOT NULL DEFAULT 0;
ALTER TABLE benchmarks ADD COLUMN target REAL NOT NULL DEFAULT 0;
ALTER TABLE benchmarks ADD COLUMN setup TEXT NOT NULL DEFAULT '';
)"};

inline constexpr std::uint32_t kHistoryVersion = 1 + kHistoryMigrations.size();

}  // namespace moonquake::reports
