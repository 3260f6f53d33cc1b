// The SQLite connection to a history. Every failure is a HistoryError that names the file.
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

class Rows;

class Database {
 public:
  using Value = std::variant<std::int64_t, double, std::string_view>;
  using Values = std::initializer_list<Value>;

  /// Refuses a file that is not a sound history of this version or an earlier one, and leaves it
  /// untouched. A writer makes a history of one that is missing or empty.
  Database(std::string path, bool writes);

  /// Brings the file to this version. Call it in the transaction that needs that.
  void migrate();

  void script(const std::string& statements);
  Rows query(const char* statement, Values values = {});
  /// Returns whether it changed a row.
  bool change(const char* statement, Values values);
  /// The first column of the first row, or 0.
  std::int64_t number(const char* statement, Values values = {});

  /// Throws "PATH: WHAT".
  [[noreturn]] void refuse(const std::string& what) const;
  [[noreturn]] void refuseDamaged(const std::string& how) const;

 private:
  friend class Rows;
  friend class Transaction;

  void check(int result) const;
  void checkHeader();
  void checkIdentity(std::int64_t application, std::int64_t version) const;
  void adoptSchema(bool writes);

  std::string path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

class Rows {
 public:
  /// Moves to the next row, or to the first. False at the end.
  bool next();
  std::int64_t number(int column) const;
  double real(int column) const;
  std::string text(int column) const;

 private:
  friend class Database;

  Rows(const Database& database, sqlite3_stmt* statement);

  const Database& database_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
};

/// Rolls back unless it was committed.
class Transaction {
 public:
  /// A writer takes its lock at once: SQLite would fail a late upgrade, rather than wait.
  Transaction(Database& database, bool writes);
  ~Transaction();
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;

  void commit() { database_.script("COMMIT"); }

 private:
  Database& database_;
};

}  // namespace moonquake::reports
