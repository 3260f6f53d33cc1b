// The SQLite connection to a history file. Every failure is a HistoryError that names the file.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

struct sqlite3;
struct sqlite3_stmt;

namespace moonquake::reports {

class QueryRows;

class HistoryDatabase {
 public:
  using SqlValue = std::variant<std::int64_t, double, std::string_view>;
  using SqlValues = std::initializer_list<SqlValue>;

  /// Refuses a file that is not an intact history of this version or an earlier one, and leaves it
  /// untouched. A writer creates the history if the file is missing or empty.
  HistoryDatabase(std::string path, bool for_writing);

  /// Migrates the file to this version. Call it inside the transaction that needs the new schema.
  void migrate();

  void execute(const std::string& statements);
  QueryRows query(const char* statement, SqlValues values = {});
  /// Returns whether the statement changed a row.
  bool modify(const char* statement, SqlValues values);
  /// Returns the first column of the first row, or 0 if there is no row.
  std::int64_t queryInt(const char* statement, SqlValues values = {});

  /// Throws a HistoryError with the message "PATH: WHAT".
  [[noreturn]] void throwError(const std::string& what) const;
  [[noreturn]] void throwDamaged(const std::string& detail) const;

 private:
  friend class QueryRows;
  friend class DatabaseTransaction;

  void check(int result) const;
  void checkHeader();
  void checkIdentity(std::int64_t application, std::int64_t version) const;
  void checkOrCreateSchema(bool for_writing);

  std::string path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

/// A cursor over the result of a query.
class QueryRows {
 public:
  /// Moves to the next row, or at first to the first row. Returns false at the end.
  bool next();
  std::int64_t intAt(int column) const;
  double doubleAt(int column) const;
  std::string textAt(int column) const;

 private:
  friend class HistoryDatabase;

  QueryRows(const HistoryDatabase& database, sqlite3_stmt* statement);

  const HistoryDatabase& database_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
};

/// The destructor rolls the transaction back unless it was committed.
class DatabaseTransaction {
 public:
  /// A writer takes its lock at once, because SQLite fails a later upgrade and does not wait for
  /// it.
  DatabaseTransaction(HistoryDatabase& database, bool for_writing);
  ~DatabaseTransaction();
  DatabaseTransaction(const DatabaseTransaction&) = delete;
  DatabaseTransaction& operator=(const DatabaseTransaction&) = delete;

  void commit() { database_.execute("COMMIT"); }

 private:
  HistoryDatabase& database_;
};

}  // namespace moonquake::reports
