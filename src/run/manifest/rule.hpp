// The vocabulary that manifest schemas are written in. One description checks a value, brings it to
// its normal form and prints as JSON Schema.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <memory>
#include <string_view>
#include <vector>

#include "run/manifest/document.hpp"

namespace warpmark::schema {

struct Rule;

struct Field {
  std::string_view name;  // Ends in "?" when the field is optional.
  const Rule* rule;
};

inline constexpr double kUnbounded = std::numeric_limits<double>::infinity();

// Makes rules and keeps them alive.
class Rules {
 public:
  Rules();
  ~Rules();

  const Rule* text(double max_length);
  // `meaning` completes "must be ..." in the error.
  const Rule* matching(const char* pattern, std::string_view meaning, double max_length = 2000);
  const Rule* one_of(const char* choices);  // "a|b|c"
  const Rule* instant();
  const Rule* duration();
  const Rule* boolean();
  const Rule* integer(double minimum = -kUnbounded);
  const Rule* number(double minimum = -kUnbounded, double maximum = kUnbounded);
  const Rule* positive_number();
  const Rule* integer_or(const Rule* text_rule);
  const Rule* list(const Rule* item, double min_items = 0, double max_items = kUnbounded);
  // A list whose order and repeats carry no meaning.
  const Rule* set(const Rule* item);
  const Rule* map(const Rule* key, const Rule* value);
  const Rule* record(std::initializer_list<Field> fields);

 private:
  const Rule* add(Rule rule);

  std::vector<std::unique_ptr<Rule>> rules_;
};

// Throws an InputError that names the offending path.
void check_and_normalize(const Rule& rule, Document& value);
Document to_json_schema(const Rule& rule);

}  // namespace warpmark::schema
