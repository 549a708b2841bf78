#include "index/store/database.hpp"

#include <fmt/format.h>
#include <sqlite3.h>

#include <span>

#include "run/manifest/names.hpp"
#include "run/manifest/parse.hpp"

namespace warpmark::index {

// One member of a row's JSON form: a column, or an object that starts at that column.
struct RowMember {
  std::string name;
  int column;
  std::string conversion;
  std::vector<RowMember> children;
};

struct Statement {
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle;
  std::vector<RowMember> layout;
};

namespace {

[[noreturn]] void fail(sqlite3* connection) {
  const char* file = sqlite3_db_filename(connection, "main");
  if (sqlite3_errcode(connection) == SQLITE_NOTADB)
    throw InputError(fmt::format("{} is not a warpmark index", file));
  throw StorageError(
      fmt::format("index {}: {}", file != nullptr ? file : "", sqlite3_errmsg(connection)),
      sqlite3_errcode(connection) == SQLITE_BUSY);
}

std::vector<RowMember> layout_of(sqlite3_stmt* handle) {
  std::vector<RowMember> layout;
  for (int column = 0; column < sqlite3_column_count(handle); ++column) {
    const auto parts = split_at(sqlite3_column_name(handle, column), ':');
    const std::string conversion(parts.size() > 1 ? parts[1] : "");
    std::vector<RowMember>* level = &layout;
    for (const std::string_view name : split_at(parts[0], '.')) {
      if (name.empty()) break;
      if (level->empty() || level->back().name != name) {
        level->push_back({std::string(name), column, conversion, {}});
      }
      level = &level->back().children;
    }
  }
  return layout;
}

std::string_view text_of(sqlite3_stmt* handle, int column) {
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(handle, column));
  return {text, static_cast<std::size_t>(sqlite3_column_bytes(handle, column))};
}

Document object_from(sqlite3_stmt* handle, std::span<const RowMember> layout);

Document value_from(sqlite3_stmt* handle, const RowMember& member) {
  const int type = sqlite3_column_type(handle, member.column);
  if (type == SQLITE_NULL) return nullptr;
  if (!member.children.empty()) return object_from(handle, member.children);
  if (type == SQLITE_FLOAT) return sqlite3_column_double(handle, member.column);
  if (type == SQLITE_INTEGER) {
    const std::int64_t value = sqlite3_column_int64(handle, member.column);
    return member.conversion == "bool" ? Document(value != 0) : Document(value);
  }
  const std::string_view text = text_of(handle, member.column);
  return member.conversion == "json" ? parse_strict_json(text) : Document(std::string(text));
}

Document object_from(sqlite3_stmt* handle, std::span<const RowMember> layout) {
  Document result(Document::value_t::object);
  auto& members = result.get_ref<Document::object_t&>();
  members.reserve(layout.size());
  for (const RowMember& member : layout) {
    members.emplace_back(member.name, value_from(handle, member));
  }
  return result;
}

int bind(sqlite3_stmt* handle, int position, const Document& value) {
  if (value.is_null()) return sqlite3_bind_null(handle, position);
  if (value.is_boolean()) return sqlite3_bind_int(handle, position, is_true(value) ? 1 : 0);
  if (value.is_number_float()) return sqlite3_bind_double(handle, position, value.get<double>());
  if (value.is_number()) return sqlite3_bind_int64(handle, position, value.get<std::int64_t>());
  const std::string& text =
      value.is_string() ? value.get_ref<const std::string&>() : to_json_text(value);
  return sqlite3_bind_text64(handle, position, text.data(), text.size(), SQLITE_TRANSIENT,
                             SQLITE_UTF8);
}

}  // namespace

Cursor::~Cursor() {
  sqlite3_reset(statement_.handle.get());
}

bool Cursor::next() {
  const int status = sqlite3_step(statement_.handle.get());
  if (status != SQLITE_ROW && status != SQLITE_DONE)
    fail(sqlite3_db_handle(statement_.handle.get()));
  return status == SQLITE_ROW;
}

std::int64_t Cursor::integer(int column) const {
  return sqlite3_column_int64(statement_.handle.get(), column);
}

std::optional<double> Cursor::number(int column) const {
  if (sqlite3_column_type(statement_.handle.get(), column) == SQLITE_NULL) return std::nullopt;
  return sqlite3_column_double(statement_.handle.get(), column);
}

std::string Cursor::text(int column) const {
  return std::string(text_of(statement_.handle.get(), column));
}

Document Cursor::object() const {
  if (statement_.layout.empty()) statement_.layout = layout_of(statement_.handle.get());
  return object_from(statement_.handle.get(), statement_.layout);
}

Database::Database(const std::string& path) : connection_(nullptr, sqlite3_close) {
  // Counting memory takes a global lock, which a server's threads would queue on.
  [[maybe_unused]] static const int kConfigured = sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
  const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_CREATE;
  sqlite3* connection = nullptr;
  const int status = sqlite3_open_v2(path.c_str(), &connection, flags, nullptr);
  connection_.reset(connection);
  if (status != SQLITE_OK) {
    throw StorageError(fmt::format("index {}: {}", path, sqlite3_errstr(status)), false);
  }
}

Database::~Database() = default;

Cursor Database::query(std::string_view sql, Bindings bindings) {
  auto cached = statements_.find(sql);
  if (cached == statements_.end()) {
    sqlite3_stmt* handle = nullptr;
    if (sqlite3_prepare_v3(connection_.get(), sql.data(), static_cast<int>(sql.size()),
                           SQLITE_PREPARE_PERSISTENT, &handle, nullptr) != SQLITE_OK) {
      fail(connection_.get());
    }
    auto statement = std::make_unique<Statement>(Statement{{handle, sqlite3_finalize}, {}});
    cached = statements_.emplace(sql, std::move(statement)).first;
  }
  sqlite3_stmt* handle = cached->second->handle.get();
  // A statement may use only the first few of the bindings that its siblings share.
  const auto used = std::min<std::size_t>(bindings.size(), sqlite3_bind_parameter_count(handle));
  for (std::size_t i = 0; i < used; ++i) {
    if (bind(handle, static_cast<int>(i) + 1, bindings.begin()[i].json()) != SQLITE_OK) {
      fail(connection_.get());
    }
  }
  return Cursor(*cached->second);
}

int Database::execute(std::string_view sql, Bindings bindings) {
  query(sql, bindings).next();
  return sqlite3_changes(connection_.get());
}

std::int64_t Database::insert(std::string_view sql, Bindings bindings) {
  execute(sql, bindings);
  return sqlite3_last_insert_rowid(connection_.get());
}

void Database::execute_script(const std::string& sql) {
  if (sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    fail(connection_.get());
  }
}

std::optional<std::int64_t> Database::integer(std::string_view sql, Bindings bindings) {
  Cursor cursor = query(sql, bindings);
  return cursor.next() && cursor.number(0) ? std::optional(cursor.integer(0)) : std::nullopt;
}

Document Database::first(std::string_view sql, Bindings bindings) {
  Cursor cursor = query(sql, bindings);
  return cursor.next() ? cursor.object() : Document();
}

Document Database::all(std::string_view sql, Bindings bindings) {
  Document rows = array_of({});
  for (Cursor cursor = query(sql, bindings); cursor.next();) append(rows, cursor.object());
  return rows;
}

std::vector<std::string> Database::texts(std::string_view sql, Bindings bindings) {
  std::vector<std::string> values;
  for (Cursor cursor = query(sql, bindings); cursor.next();) values.push_back(cursor.text(0));
  return values;
}

bool Database::in_transaction() const {
  return sqlite3_get_autocommit(connection_.get()) == 0;
}

Transaction::Transaction(Database& database, Kind kind)
    : database_(database), is_outermost_(!database.in_transaction()) {
  // A writer takes its lock at once: SQLite will not wait for one that upgrades later.
  if (is_outermost_) database_.execute(kind == kWrite ? "BEGIN IMMEDIATE" : "BEGIN");
}

Transaction::~Transaction() {
  if (!is_outermost_ || !database_.in_transaction()) return;
  try {
    database_.execute("ROLLBACK");
  } catch (const StorageError&) {  // NOLINT(bugprone-empty-catch): closing rolls back as well.
  }
}

void Transaction::commit() {
  if (is_outermost_) database_.execute("COMMIT");
}

}  // namespace warpmark::index
