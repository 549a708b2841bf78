#include "run/manifest/axes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "run/manifest/document.hpp"
#include "warpmark/error.hpp"

namespace warpmark {
namespace {

// Python's arithmetic, which definitions are written in. Doubles are exact over the range that an
// axis may take; an axis with no value is NaN, and so is all that depends on it.
class Expression {
 public:
  Expression(std::string_view text, const Document& axes) : text_(text), rest_(text), axes_(axes) {}

  double evaluate() {
    const double value = sum();
    skip_spaces();
    if (!rest_.empty()) fail("is not well formed");
    return value;
  }

 private:
  double sum() {
    double value = product();
    while (true) {
      if (accept("+")) {
        value += product();
      } else if (accept("-")) {
        value -= product();
      } else {
        return value;
      }
    }
  }

  double product() {
    double value = factor();
    while (true) {
      if (accept("*")) {
        value *= factor();
      } else if (accept("//")) {
        value = std::floor(value / factor());
      } else if (accept("/")) {
        value /= factor();
      } else if (accept("%")) {
        const double divisor = factor();
        value -= divisor * std::floor(value / divisor);
      } else {
        return value;
      }
    }
  }

  double factor() {
    if (accept("-")) return -factor();
    const double base = atom();
    return accept("**") ? std::pow(base, factor()) : base;
  }

  double atom() {
    if (accept("(")) {
      const double value = sum();
      if (!accept(")")) fail("lacks a closing bracket");
      return value;
    }
    const std::string word(rest_.substr(0, rest_.find_first_of(" +-*/%()")));
    rest_.remove_prefix(word.size());
    if (word.empty()) fail("is not well formed");
    if (word.find_first_not_of("0123456789") == std::string::npos) return std::stod(word);
    const Document& value = member(axes_, word);
    if (value.is_null()) fail(fmt::format("names {}, which is not an axis", word));
    return value.is_number() ? value.get<double>() : std::numeric_limits<double>::quiet_NaN();
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }

  bool accept(std::string_view symbol) {
    skip_spaces();
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(symbol.size());
    return true;
  }

  [[noreturn]] void fail(std::string_view problem) const {
    throw InputError(fmt::format("the expression \"{}\" {}", text_, problem));
  }

  std::string_view text_;
  std::string_view rest_;
  const Document& axes_;
};

}  // namespace

void check_axis_expression(std::string_view expression, const Document& axes) {
  Expression(expression, axes).evaluate();
}

Document resolve_axes(const Document& operation_spec, const Document& given) {
  // An axis keeps its declaration in `known` until it has a value.
  Document known = field(operation_spec, "axes");
  for (const auto& [name, axis] : members_of(field(operation_spec, "axes"))) {
    if (text_at(axis, "role") == "constant") put(known, name, field(axis, "value"));
  }
  for (const auto& [name, value] : members_of(given)) put(known, name, value);
  for (bool progress = true; progress;) {
    progress = false;
    for (auto& [name, axis] : known.get_ref<Document::object_t&>()) {
      if (text_at(axis, "role") != "derived") continue;
      if (const auto value =
              integer_of(Expression(text_at(axis, "expression"), known).evaluate())) {
        axis = *value;
        progress = true;
      }
    }
  }
  Document values = object_of({});
  for (const auto& [name, value] : members_of(known)) {
    if (value.is_number()) put(values, name, value);
  }
  return values;
}

Document bind_shape(const Document& shape, const Document& axes) {
  Document bound = array_of({});
  for (const Document& dimension : items_of(shape)) {
    const Document& value =
        dimension.is_string() ? member(axes, to_plain_text(dimension)) : dimension;
    if (value.is_null()) {
      throw InputError(fmt::format("axis {} has no whole value", to_plain_text(dimension)));
    }
    append(bound, value);
  }
  return bound;
}

Document bind_inputs(const Document& operation_spec, const Document& given) {
  const Document axes = resolve_axes(operation_spec, given);
  Document tensors = object_of({});
  for (const Document& input : items_of(field(operation_spec, "inputs"))) {
    const Document& tensor = field(input, "tensor");
    if (tensor.is_null()) continue;
    put(tensors, text_at(input, "name"),
        object_of({{"shape", bind_shape(field(tensor, "shape"), axes)},
                   {"dtype", field(tensor, "dtype")}}));
  }
  return tensors;
}

}  // namespace warpmark
