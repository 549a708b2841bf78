#include "run/manifest/rule.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>

#include "run/manifest/document.hpp"
#include "run/manifest/instant.hpp"
#include "run/manifest/names.hpp"
#include "warpmark/error.hpp"

namespace warpmark::schema {

enum class Type : std::uint8_t {
  kText,
  kInstant,
  kDuration,
  kBoolean,
  kInteger,
  kNumber,
  kIntegerOrText,
  kList,
  kSet,
  kMap,
  kRecord
};

struct Rule {
  Type type;
  // Bounds on a number's value, a text's length or a list's size.
  double minimum = -kUnbounded;
  double maximum = kUnbounded;
  bool excludes_minimum = false;
  std::unique_ptr<RE2> pattern = nullptr;
  std::string meaning = {};
  const Rule* key = nullptr;
  const Rule* item = nullptr;
  std::vector<Field> fields = {};
};

namespace {

// Thrown at the fault and given its path on the way out, so that valid input builds no paths.
struct Violation {
  std::string problem;
  std::string path = {};
};

bool is_optional(const Field& field) {
  return field.name.ends_with('?');
}

std::string_view key_of(const Field& field) {
  return field.name.substr(0, field.name.size() - (is_optional(field) ? 1 : 0));
}

void check(const Rule& rule, Document& value);

void check_child(const Rule& rule, Document& value, std::string_view name) {
  try {
    check(rule, value);
  } catch (Violation& violation) {
    violation.path = fmt::format(".{:.80}{}", name, violation.path);
    throw;
  }
}

void check_text(const Rule& rule, const std::string& text) {
  const std::size_t length = character_count(text);
  if (static_cast<double>(length) > rule.maximum) {
    throw Violation{fmt::format("is longer than {} characters", rule.maximum)};
  }
  if (rule.pattern && !RE2::FullMatch(text, *rule.pattern)) {
    throw Violation{fmt::format("must be {}, not \"{:.80}\"", rule.meaning, text)};
  }
  if (!rule.pattern && !is_utf8_text(text)) throw Violation{"must be UTF-8 text"};
}

const std::string& text_of(const Document& value) {
  if (value.is_string()) return value.get_ref<const std::string&>();
  throw Violation{value.is_number() || value.is_boolean() ? "must be text: put it in quotes"
                                                          : "must be text"};
}

void check_number(const Rule& rule, const Document& value) {
  if (!value.is_number() || !std::isfinite(value.get<double>()))
    throw Violation{"must be a number"};
  const double number = value.get<double>();
  if (number < rule.minimum || (rule.excludes_minimum && number == rule.minimum)) {
    throw Violation{
        fmt::format("must be {} {}", rule.excludes_minimum ? "above" : "at least", rule.minimum)};
  }
  if (number > rule.maximum) throw Violation{fmt::format("must be at most {}", rule.maximum)};
}

void check_integer(const Rule& rule, Document& value) {
  const auto integer = integer_of(value);
  if (!integer) throw Violation{"must be a whole number below 2^53"};
  value = *integer;
  check_number(rule, value);
}

// Moves the decimal point in the text, because 8.2 * 1e6 is not a whole number in binary.
Document nanoseconds_of(const Rule& rule, const std::string& text) {
  check_text(rule, text);
  std::string whole;
  std::string fraction;
  std::string unit;
  RE2::FullMatch(text, *rule.pattern, &whole, &fraction, &unit);
  const std::size_t places = unit == "ns" ? 0 : unit == "ms" ? 6 : unit == "s" ? 9 : 3;
  if (fraction.find_first_not_of('0', places) != std::string::npos) {
    throw Violation{fmt::format("is {}, which is not a whole number of nanoseconds", text)};
  }
  fraction.resize(places, '0');
  return std::stod(whole + fraction);
}

void check_list(const Rule& rule, Document& value) {
  if (!value.is_array()) throw Violation{"must be a list"};
  auto& items = value.get_ref<Document::array_t&>();
  const auto size = static_cast<double>(items.size());
  if (size < rule.minimum) throw Violation{fmt::format("needs at least {} items", rule.minimum)};
  if (size > rule.maximum) throw Violation{fmt::format("takes at most {} items", rule.maximum)};
  for (std::size_t i = 0; i < items.size(); ++i) {
    check_child(*rule.item, items[i], std::to_string(i));
  }
  if (rule.type == Type::kSet) {
    std::vector<std::string> names = strings_of(value);
    std::sort(names.begin(), names.end());
    names.erase(std::unique(names.begin(), names.end()), names.end());
    value = Value(names).take();
  }
}

const Rule& rule_for_member(const Rule& rule, const std::string& key) {
  if (rule.type == Type::kMap) {
    try {
      check_text(*rule.key, key);
    } catch (const Violation& violation) {
      throw Violation{"has a key that " + violation.problem};
    }
    return *rule.item;
  }
  for (const Field& field : rule.fields) {
    if (key_of(field) == key) return *field.rule;
  }
  throw Violation{fmt::format("has the unknown field \"{:.80}\"", key)};
}

void check_object(const Rule& rule, Document& value) {
  if (!value.is_object()) throw Violation{"must be a mapping"};
  for (auto& [key, child] : value.get_ref<Document::object_t&>()) {
    check_child(rule_for_member(rule, key), child, key);
  }
  for (const Field& field : rule.fields) {
    if (!is_optional(field) && member(value, field.name).is_null()) {
      throw Violation{fmt::format("lacks the field \"{}\"", field.name)};
    }
  }
}

void check_instant(const Rule& rule, const std::string& text) {
  check_text(rule, text);
  try {
    parse_instant(text);
  } catch (const InputError&) {
    throw Violation{fmt::format("is {}, which is not a real date and time", text)};
  }
}

void check(const Rule& rule, Document& value) {
  switch (rule.type) {
    case Type::kText:
      return check_text(rule, text_of(value));
    case Type::kInstant:
      return check_instant(rule, text_of(value));
    case Type::kBoolean:
      if (!value.is_boolean()) throw Violation{"must be true or false"};
      return;
    case Type::kNumber:
      return check_number(rule, value);
    case Type::kDuration:
      if (value.is_string()) value = nanoseconds_of(*rule.item, text_of(value));
      return check_integer(rule, value);
    case Type::kIntegerOrText:
      return value.is_string() ? check(*rule.item, value) : check_integer(rule, value);
    case Type::kInteger:
      return check_integer(rule, value);
    case Type::kList:
    case Type::kSet:
      return check_list(rule, value);
    case Type::kMap:
    case Type::kRecord:
      return check_object(rule, value);
  }
}

Document bound(double limit) {
  return Value(integer_of(limit)).take();
}

Document record_schema(const Rule& rule) {
  Document properties = object_of({});
  Document mandatory = array_of({});
  for (const Field& field : rule.fields) {
    put(properties, key_of(field), to_json_schema(*field.rule));
    if (!is_optional(field)) append(mandatory, field.name);
  }
  return object_of({{"type", "object"},
                    {"properties", std::move(properties)},
                    {"required", std::move(mandatory)},
                    {"additionalProperties", false}});
}

}  // namespace

Rules::Rules() = default;
Rules::~Rules() = default;

const Rule* Rules::add(Rule rule) {
  return rules_.emplace_back(std::make_unique<Rule>(std::move(rule))).get();
}

const Rule* Rules::text(double max_length) {
  return add({.type = Type::kText, .maximum = max_length});
}

const Rule* Rules::matching(const char* pattern, std::string_view meaning, double max_length) {
  const Rule* rule =
      add({.type = Type::kText, .maximum = max_length, .meaning = std::string(meaning)});
  rules_.back()->pattern = std::make_unique<RE2>(pattern);
  return rule;
}

const Rule* Rules::one_of(const char* choices) {
  return matching(choices, fmt::format("one of {}", choices));
}

const Rule* Rules::instant() {
  const Rule* rule = matching(R"(\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d+)?)?Z)",
                              "a UTC time such as 2026-08-01T12:00:00Z", 100);
  rules_.back()->type = Type::kInstant;
  return rule;
}

const Rule* Rules::duration() {
  const Rule* spelt = matching(R"((\d+)(?:\.(\d+))?\s?(ns|us|µs|μs|ms|s))",
                               "nanoseconds or a duration such as 8.2 us", 100);
  return add({.type = Type::kDuration, .minimum = 0, .item = spelt});
}

const Rule* Rules::boolean() {
  return add({.type = Type::kBoolean});
}

const Rule* Rules::integer(double minimum) {
  return add({.type = Type::kInteger, .minimum = minimum});
}

const Rule* Rules::number(double minimum, double maximum) {
  return add({.type = Type::kNumber, .minimum = minimum, .maximum = maximum});
}

const Rule* Rules::positive_number() {
  return add({.type = Type::kNumber, .minimum = 0, .excludes_minimum = true});
}

const Rule* Rules::integer_or(const Rule* text_rule) {
  return add({.type = Type::kIntegerOrText, .minimum = 0, .item = text_rule});
}

const Rule* Rules::list(const Rule* item, double min_items, double max_items) {
  return add({.type = Type::kList, .minimum = min_items, .maximum = max_items, .item = item});
}

const Rule* Rules::set(const Rule* item) {
  return add({.type = Type::kSet, .item = item});
}

const Rule* Rules::map(const Rule* key, const Rule* value) {
  return add({.type = Type::kMap, .key = key, .item = value});
}

const Rule* Rules::record(std::initializer_list<Field> fields) {
  return add({.type = Type::kRecord, .fields = fields});
}

void check_and_normalize(const Rule& rule, Document& value) {
  try {
    check(rule, value);
  } catch (const Violation& violation) {
    const std::string subject = violation.path.empty() ? "the document" : violation.path.substr(1);
    throw InputError(fmt::format("{} {}", subject, violation.problem));
  }
}

Document to_json_schema(const Rule& rule) {
  switch (rule.type) {
    case Type::kText:
    case Type::kInstant:
      return sparse_object(
          {{"type", "string"},
           {"maxLength", bound(rule.maximum)},
           {"pattern", rule.pattern ? Value("^(?:" + rule.pattern->pattern() + ")$") : nullptr}});
    case Type::kBoolean:
      return object_of({{"type", "boolean"}});
    case Type::kInteger:
    case Type::kNumber:
      return sparse_object(
          {{"type", rule.type == Type::kInteger ? "integer" : "number"},
           {rule.excludes_minimum ? "exclusiveMinimum" : "minimum", bound(rule.minimum)},
           {"maximum", bound(rule.maximum)}});
    case Type::kDuration:
    case Type::kIntegerOrText:
      return object_of({{"anyOf", array_of({object_of({{"type", "integer"}, {"minimum", 0}}),
                                            to_json_schema(*rule.item)})}});
    case Type::kList:
    case Type::kSet:
      return sparse_object({{"type", "array"},
                            {"items", to_json_schema(*rule.item)},
                            {"minItems", bound(rule.minimum)},
                            {"maxItems", bound(rule.maximum)}});
    case Type::kMap:
      return object_of({{"type", "object"},
                        {"propertyNames", to_json_schema(*rule.key)},
                        {"additionalProperties", to_json_schema(*rule.item)}});
    case Type::kRecord:
      break;
  }
  return record_schema(rule);
}

}  // namespace warpmark::schema
