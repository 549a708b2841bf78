// Building and reading JSON documents. Everything here is out of line: nlohmann's own brace
// initialisers cost seconds of compile time a file and deep-copy members whenever an object grows.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace warpmark {

// JSON that keeps its members in order, which in a problem's definition is the order of arguments.
using Document = nlohmann::ordered_json;

// Anything that can become a JSON value. An empty optional is null.
class Value {
 public:
  // NOLINTBEGIN(google-explicit-constructor): converting is this type's whole purpose.
  Value(std::nullptr_t);
  Value(bool value);
  Value(int value);
  Value(std::int64_t value);
  Value(std::size_t value);
  Value(double value);
  Value(const char* value);
  Value(std::string_view value);
  Value(std::string value);
  Value(const std::vector<std::string>& values);
  Value(const Document& value);
  Value(Document&& value);
  template <typename T>
  Value(const std::optional<T>& value) : Value(value ? Value(*value) : Value(nullptr)) {}
  // NOLINTEND(google-explicit-constructor)
  ~Value();

  [[nodiscard]] const Document& json() const { return json_; }
  // Const because the elements of an initializer list are.
  [[nodiscard]] Document take() const;

 private:
  mutable Document json_;
};

struct Member {
  std::string_view key;
  Value value;
};

Document object_of(std::initializer_list<Member> members);
// Leaves out null members, as manifests do with facts that are not known.
Document sparse_object(std::initializer_list<Member> members);
Document array_of(std::initializer_list<Value> items);
// Null for an empty string, array or object.
Document unless_empty(const Value& value);

// Sets members of an object, or of a null that becomes one.
void put(Document& object, std::string_view key, const Value& value);
void put(Document& object, std::initializer_list<Member> members);
void append(Document& array, const Value& value);

// The value at a dotted path such as "spec.timing.samples", or null. `member` takes a literal key.
const Document& field(const Document& document, std::string_view path);
const Document& member(const Document& object, std::string_view key);
// These give "", nothing or an empty range for a value that is absent or of another type.
const std::string& text_at(const Document& document, std::string_view path);
std::optional<double> number_at(const Document& document, std::string_view path);
std::optional<std::int64_t> integer_of(const Document& value);
const Document::array_t& items_of(const Document& value);
const Document::object_t& members_of(const Document& value);
std::vector<std::string> strings_of(const Document& array);
bool is_true(const Document& value);

// These throw an InputError that names the path.
const Document& required(const Document& document, std::string_view path);
const std::string& required_text(const Document& document, std::string_view path);
double required_number(const Document& document, std::string_view path);

// Compact JSON, with U+FFFD for bytes that are not UTF-8.
std::string to_json_text(const Document& value);
// A string as it is, null as "", 4.0 as "4", anything else as JSON.
std::string to_plain_text(const Document& value);

}  // namespace warpmark
