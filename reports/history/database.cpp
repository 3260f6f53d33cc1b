#include "reports/history/database.h"

#include <fmt/core.h>
#include <sqlite3.h>

#include <cstring>

#include "reports/history/error.h"
#include "reports/history/schema.h"

namespace moonquake::reports {
namespace {

constexpr int kLockWaitMs = 60'000;

// Places in a SQLite file's header.
constexpr std::size_t kUserVersionAt = 60;
constexpr std::size_t kApplicationIdAt = 68;
constexpr int kHeaderSize = 100;

std::uint32_t wordAt(const std::string& header, std::size_t place) {
  std::uint32_t word = 0;
  for (const unsigned char byte : header.substr(place, 4)) word = word << 8 | byte;
  return word;
}

int bindValue(sqlite3_stmt* statement, int place, const Database::Value& value) {
  if (const auto* number = std::get_if<std::int64_t>(&value)) {
    return sqlite3_bind_int64(statement, place, *number);
  }
  if (const auto* real = std::get_if<double>(&value)) {
    return sqlite3_bind_double(statement, place, *real);
  }
  const auto text = std::get<std::string_view>(value);
  return sqlite3_bind_text64(statement, place, text.empty() ? "" : text.data(), text.size(),
                             SQLITE_TRANSIENT, SQLITE_UTF8);
}

}  // namespace

Database::Database(std::string path, bool writes)
    : path_(std::move(path)), connection_(nullptr, sqlite3_close_v2) {
  if (path_.empty()) throw HistoryError("the history's file name is empty");
  // To SQLite, ":memory:" and "file:..." are not files. A reader too asks to write, which it needs
  // to undo what a writer that crashed has left; a write-protected file still opens.
  const std::string name = path_.starts_with('/') ? path_ : "./" + path_;
  sqlite3* connection = nullptr;
  const int result =
      sqlite3_open_v2(name.c_str(), &connection,
                      SQLITE_OPEN_READWRITE | (writes ? SQLITE_OPEN_CREATE : 0), nullptr);
  connection_.reset(connection);
  check(result);
  check(sqlite3_busy_timeout(connection, kLockWaitMs));
  checkHeader();
  script(writes ? "PRAGMA foreign_keys = ON; PRAGMA synchronous = EXTRA"
                : "PRAGMA query_only = ON");
  adoptSchema(writes);
}

/// Comes before any statement, for which SQLite might recover or checkpoint a stranger's file.
void Database::checkHeader() {
  // Closing a descriptor of our own would drop the locks of this process's other connections.
  sqlite3_file* file = nullptr;
  check(sqlite3_file_control(connection_.get(), "main", SQLITE_FCNTL_FILE_POINTER,
                             static_cast<void*>(&file)));
  std::string header(kHeaderSize, '\0');
  if (file->pMethods->xRead(file, header.data(), 1, 0) == SQLITE_IOERR_SHORT_READ) return;
  const int result = file->pMethods->xRead(file, header.data(), kHeaderSize, 0);
  if (result != SQLITE_OK && result != SQLITE_IOERR_SHORT_READ) refuse("cannot be read");
  if (!header.starts_with("SQLite format 3")) {
    refuse("is not a history, or is damaged: it does not begin as a SQLite file does");
  }
  if (result != SQLITE_OK) refuseDamaged("it is cut short");
  checkIdentity(wordAt(header, kApplicationIdAt), wordAt(header, kUserVersionAt));
}

void Database::checkIdentity(std::int64_t application, std::int64_t version) const {
  if (application != kHistoryApplicationId) refuse("is a SQLite file, but not a Moonquake history");
  if (version > kHistoryVersion) {
    refuse(fmt::format(
        "the history has version {}, and this release reads version {}; use a newer moonquake",
        version, kHistoryVersion));
  }
  if (version < 1) refuseDamaged("it has no version");
}

void Database::adoptSchema(bool writes) {
  Transaction transaction(*this, writes);
  // Another process may have filled the file since its header was read.
  if (number("PRAGMA application_id") != 0 || number("SELECT count(*) FROM sqlite_schema") > 0) {
    checkIdentity(number("PRAGMA application_id"), number("PRAGMA user_version"));
    Rows rows = query("PRAGMA integrity_check(1)");
    const std::string verdict = rows.next() ? rows.text(0) : "";
    if (verdict != "ok") refuseDamaged(verdict.substr(verdict.rfind('\n') + 1));
    return;
  }
  if (!writes) refuse("the history is empty; `moonquake triage --history` fills it");
  script(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = 1; {}",
                     kHistoryApplicationId, kHistoryTables));
  migrate();
  transaction.commit();
}

void Database::migrate() {
  std::int64_t version = number("PRAGMA user_version");
  // A newer release may have recorded something since the file was opened.
  checkIdentity(kHistoryApplicationId, version);
  for (; version < kHistoryVersion; ++version) {
    script(fmt::format("{} PRAGMA user_version = {}", kHistoryMigrations.at(version - 1),
                       version + 1));
  }
}

void Database::script(const std::string& statements) {
  check(sqlite3_exec(connection_.get(), statements.c_str(), nullptr, nullptr, nullptr));
}

Rows Database::query(const char* statement, Values values) {
  sqlite3_stmt* prepared = nullptr;
  check(sqlite3_prepare_v2(connection_.get(), statement, -1, &prepared, nullptr));
  Rows rows(*this, prepared);
  int place = 0;
  for (const Value& value : values) check(bindValue(prepared, ++place, value));
  return rows;
}

bool Database::change(const char* statement, Values values) {
  query(statement, values).next();
  return sqlite3_changes(connection_.get()) > 0;
}

std::int64_t Database::number(const char* statement, Values values) {
  Rows rows = query(statement, values);
  return rows.next() ? rows.number(0) : 0;
}

void Database::refuse(const std::string& what) const { throw HistoryError(path_ + ": " + what); }

void Database::refuseDamaged(const std::string& how) const {
  refuse("the history is damaged (" + how + "); restore a copy, or move it away to start anew");
}

void Database::check(int result) const {
  if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE) return;
  const std::string message = sqlite3_errmsg(connection_.get());
  // The statements are fixed, so SQLITE_ERROR means that the tables are not as they were made.
  if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB || result == SQLITE_ERROR) {
    refuseDamaged(message);
  }
  if (result == SQLITE_BUSY) refuse("another program has kept the history locked for a minute");
  const int cause = result == SQLITE_CANTOPEN ? sqlite3_system_errno(connection_.get()) : 0;
  refuse("cannot use the history: " + (cause != 0 ? std::strerror(cause) : message));
}

Rows::Rows(const Database& database, sqlite3_stmt* statement)
    : database_(database), statement_(statement, sqlite3_finalize) {}

bool Rows::next() {
  const int result = sqlite3_step(statement_.get());
  database_.check(result);
  return result == SQLITE_ROW;
}

std::int64_t Rows::number(int column) const {
  return sqlite3_column_int64(statement_.get(), column);
}

double Rows::real(int column) const { return sqlite3_column_double(statement_.get(), column); }

std::string Rows::text(int column) const {
  const unsigned char* bytes = sqlite3_column_text(statement_.get(), column);
  return {bytes, bytes + sqlite3_column_bytes(statement_.get(), column)};
}

Transaction::Transaction(Database& database, bool writes) : database_(database) {
  database_.script(writes ? "BEGIN IMMEDIATE" : "BEGIN");
}

Transaction::~Transaction() {
  sqlite3* connection = database_.connection_.get();
  if (sqlite3_get_autocommit(connection) == 0) {
    sqlite3_exec(connection, "ROLLBACK", nullptr, nullptr, nullptr);
  }
}

}  // namespace moonquake::reports
