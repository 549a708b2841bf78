// One SQLite connection, with cached statements and rows as JSON. Not for sharing between threads.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "run/manifest/document.hpp"
#include "warpmark/error.hpp"

struct sqlite3;

namespace warpmark::index {

// The file, the disk or another writer got in the way.
class StorageError : public Error {
 public:
  StorageError(const std::string& message, bool busy) : Error(message), busy_(busy) {}
  [[nodiscard]] bool busy() const { return busy_; }

 private:
  bool busy_;
};

// Bound to ?1, ?2 and so on. Arrays and objects are bound as JSON text.
using Bindings = std::initializer_list<Value>;

struct Statement;

class Cursor {
 public:
  explicit Cursor(Statement& statement) : statement_(statement) {}
  Cursor(const Cursor&) = delete;
  Cursor& operator=(const Cursor&) = delete;
  ~Cursor();

  bool next();
  [[nodiscard]] std::int64_t integer(int column) const;
  [[nodiscard]] std::optional<double> number(int column) const;
  [[nodiscard]] std::string text(int column) const;
  // The row, keyed by column name. A name such as "a.b" nests, and ":bool" or ":json" after it
  // converts. A nested object is null when its first column is; "a." is a column only for that.
  [[nodiscard]] Document object() const;

 private:
  Statement& statement_;
};

class Database {
 public:
  // An empty path gives a private, temporary database.
  explicit Database(const std::string& path);
  ~Database();

  Cursor query(std::string_view sql, Bindings bindings = {});
  // Returns the number of rows changed.
  int execute(std::string_view sql, Bindings bindings = {});
  // Returns the new row's key.
  std::int64_t insert(std::string_view sql, Bindings bindings);
  void execute_script(const std::string& sql);

  // The first column of the first row, if there is one.
  std::optional<std::int64_t> integer(std::string_view sql, Bindings bindings = {});
  // The first row, or null; every row; and the first column of every row.
  Document first(std::string_view sql, Bindings bindings = {});
  Document all(std::string_view sql, Bindings bindings = {});
  std::vector<std::string> texts(std::string_view sql, Bindings bindings = {});

  [[nodiscard]] bool in_transaction() const;

 private:
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  std::map<std::string, std::unique_ptr<Statement>, std::less<>> statements_;
};

// Rolls back unless committed. Inside another transaction it does nothing.
class Transaction {
 public:
  enum Kind : std::uint8_t { kRead, kWrite };

  Transaction(Database& database, Kind kind);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  void commit();

 private:
  Database& database_;
  bool is_outermost_;
};

}  // namespace warpmark::index
