#include "reports/history/database.h"

#include <fmt/core.h>
#include <sqlite3.h>

#include <cstring>

#include "reports/history/history.h"
#include "reports/history/schema.h"

namespace moonquake::reports {
namespace {

constexpr int kBusyTimeoutMs = 60'000;

// These describe the header of a SQLite file.
constexpr std::size_t kUserVersionOffset = 60;
constexpr std::size_t kApplicationIdOffset = 68;
constexpr int kHeaderSize = 100;

std::uint32_t readBigEndian32(const std::string& header, std::size_t offset) {
  std::uint32_t word = 0;
  for (const unsigned char byte : header.substr(offset, 4)) word = word << 8 | byte;
  return word;
}

int bindValue(sqlite3_stmt* statement, int index, const HistoryDatabase::SqlValue& value) {
  if (const auto* number = std::get_if<std::int64_t>(&value)) {
    return sqlite3_bind_int64(statement, index, *number);
  }
  if (const auto* real = std::get_if<double>(&value)) {
    return sqlite3_bind_double(statement, index, *real);
  }
  const auto text = std::get<std::string_view>(value);
  return sqlite3_bind_text64(statement, index, text.empty() ? "" : text.data(), text.size(),
                             SQLITE_TRANSIENT, SQLITE_UTF8);
}

}  // namespace

HistoryDatabase::HistoryDatabase(std::string path, bool for_writing)
    : path_(std::move(path)), connection_(nullptr, sqlite3_close_v2) {
  if (path_.empty()) throw HistoryError("the history's file name is empty");
  // The "./" stops SQLite from giving ":memory:" and "file:..." a special meaning. A reader also
  // opens for writing, which it needs to roll back after a crashed writer. A write-protected file
  // still opens.
  const std::string name = path_.starts_with('/') ? path_ : "./" + path_;
  sqlite3* connection = nullptr;
  const int result =
      sqlite3_open_v2(name.c_str(), &connection,
                      SQLITE_OPEN_READWRITE | (for_writing ? SQLITE_OPEN_CREATE : 0), nullptr);
  connection_.reset(connection);
  check(result);
  check(sqlite3_busy_timeout(connection, kBusyTimeoutMs));
  checkHeader();
  execute(for_writing ? "PRAGMA foreign_keys = ON; PRAGMA synchronous = EXTRA"
                      : "PRAGMA query_only = ON");
  checkOrCreateSchema(for_writing);
}

/// This must run before any statement, since a statement might make SQLite recover or checkpoint
/// another program's file.
void HistoryDatabase::checkHeader() {
  // This reads through SQLite's descriptor. Closing one of our own would drop the locks of this
  // process's other connections.
  sqlite3_file* file = nullptr;
  check(sqlite3_file_control(connection_.get(), "main", SQLITE_FCNTL_FILE_POINTER,
                             static_cast<void*>(&file)));
  std::string header(kHeaderSize, '\0');
  if (file->pMethods->xRead(file, header.data(), 1, 0) == SQLITE_IOERR_SHORT_READ) return;
  const int result = file->pMethods->xRead(file, header.data(), kHeaderSize, 0);
  if (result != SQLITE_OK && result != SQLITE_IOERR_SHORT_READ) throwError("cannot be read");
  if (!header.starts_with("SQLite format 3")) {
    throwError("is not a history, or is damaged: it does not begin as a SQLite file does");
  }
  if (result != SQLITE_OK) throwDamaged("it is cut short");
  checkIdentity(readBigEndian32(header, kApplicationIdOffset),
                readBigEndian32(header, kUserVersionOffset));
}

void HistoryDatabase::checkIdentity(std::int64_t application, std::int64_t version) const {
  if (application != kHistoryApplicationId)
    throwError("is a SQLite file, but not a Moonquake history");
  if (version > kHistoryVersion) {
    throwError(fmt::format(
        "the history has version {}, and this release reads version {}; use a newer moonquake",
        version, kHistoryVersion));
  }
  if (version < 1) throwDamaged("it has no version");
}

void HistoryDatabase::checkOrCreateSchema(bool for_writing) {
  DatabaseTransaction transaction(*this, for_writing);
  // Another process may have initialised the file since its header was read.
  if (queryInt("PRAGMA application_id") != 0 ||
      queryInt("SELECT count(*) FROM sqlite_schema") > 0) {
    checkIdentity(queryInt("PRAGMA application_id"), queryInt("PRAGMA user_version"));
    QueryRows rows = query("PRAGMA integrity_check(1)");
    const std::string integrity = rows.next() ? rows.textAt(0) : "";
    if (integrity != "ok") throwDamaged(integrity.substr(integrity.rfind('\n') + 1));
    return;
  }
  if (!for_writing) throwError("the history is empty; `moonquake triage --history` fills it");
  execute(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = 1; {}",
                      kHistoryApplicationId, kHistoryTables));
  migrate();
  transaction.commit();
}

void HistoryDatabase::migrate() {
  std::int64_t version = queryInt("PRAGMA user_version");
  // A newer release may have migrated the file since it was opened.
  checkIdentity(kHistoryApplicationId, version);
  for (; version < kHistoryVersion; ++version) {
    execute(fmt::format("{} PRAGMA user_version = {}", kHistoryMigrations.at(version - 1),
                        version + 1));
  }
}

void HistoryDatabase::execute(const std::string& statements) {
  check(sqlite3_exec(connection_.get(), statements.c_str(), nullptr, nullptr, nullptr));
}

QueryRows HistoryDatabase::query(const char* statement, SqlValues values) {
  sqlite3_stmt* prepared = nullptr;
  check(sqlite3_prepare_v2(connection_.get(), statement, -1, &prepared, nullptr));
  QueryRows rows(*this, prepared);
  int index = 0;
  for (const SqlValue& value : values) check(bindValue(prepared, ++index, value));
  return rows;
}

bool HistoryDatabase::modify(const char* statement, SqlValues values) {
  query(statement, values).next();
  return sqlite3_changes(connection_.get()) > 0;
}

std::int64_t HistoryDatabase::queryInt(const char* statement, SqlValues values) {
  QueryRows rows = query(statement, values);
  return rows.next() ? rows.intAt(0) : 0;
}

void HistoryDatabase::throwError(const std::string& what) const {
  throw HistoryError(path_ + ": " + what);
}

void HistoryDatabase::throwDamaged(const std::string& detail) const {
  throwError("the history is damaged (" + detail +
             "); restore a copy, or move it away to start anew");
}

void HistoryDatabase::check(int result) const {
  if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE) return;
  const std::string message = sqlite3_errmsg(connection_.get());
  // The statements are fixed, so SQLITE_ERROR means that the tables were altered.
  if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB || result == SQLITE_ERROR) {
    throwDamaged(message);
  }
  if (result == SQLITE_BUSY) throwError("another program has kept the history locked for a minute");
  const int cause = result == SQLITE_CANTOPEN ? sqlite3_system_errno(connection_.get()) : 0;
  throwError("cannot use the history: " + (cause != 0 ? std::strerror(cause) : message));
}

QueryRows::QueryRows(const HistoryDatabase& database, sqlite3_stmt* statement)
    : database_(database), statement_(statement, sqlite3_finalize) {}

bool QueryRows::next() {
  const int result = sqlite3_step(statement_.get());
  database_.check(result);
  return result == SQLITE_ROW;
}

std::int64_t QueryRows::intAt(int column) const {
  return sqlite3_column_int64(statement_.get(), column);
}

double QueryRows::doubleAt(int column) const {
  return sqlite3_column_double(statement_.get(), column);
}

std::string QueryRows::textAt(int column) const {
  const unsigned char* bytes = sqlite3_column_text(statement_.get(), column);
  return {bytes, bytes + sqlite3_column_bytes(statement_.get(), column)};
}

DatabaseTransaction::DatabaseTransaction(HistoryDatabase& database, bool for_writing)
    : database_(database) {
  database_.execute(for_writing ? "BEGIN IMMEDIATE" : "BEGIN");
}

DatabaseTransaction::~DatabaseTransaction() {
  sqlite3* connection = database_.connection_.get();
  if (sqlite3_get_autocommit(connection) == 0) {
    sqlite3_exec(connection, "ROLLBACK", nullptr, nullptr, nullptr);
  }
}

}  // namespace moonquake::reports
