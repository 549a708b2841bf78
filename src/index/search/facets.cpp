#include "index/search/facets.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "run/manifest/document.hpp"
#include "run/manifest/names.hpp"

namespace warpmark::index {
namespace {

bool has_facet(std::string_view facets, const std::string& facet) {
  return facets.find(" " + facet + " ") != std::string::npos;
}

// What follows `prefix` in each facet that has it.
std::vector<std::string> values_after(std::string_view facets, std::string_view prefix) {
  std::vector<std::string> values;
  for (const std::string_view facet : split_at(facets, ' ')) {
    if (facet.starts_with(prefix)) values.emplace_back(facet.substr(prefix.size()));
  }
  return values;
}

// "fp8" covers every eight-bit float, and "e4m3" every spelling of that one.
bool dtype_covers(const std::string& requested, std::string_view observed) {
  if (requested == "fp4")
    return observed.find("fp4") != std::string::npos || observed.starts_with("float4");
  const auto words = words_of(observed);
  return observed == requested || std::find(words.begin(), words.end(), requested) != words.end();
}

}  // namespace

std::string workload_facets(const Document& workload_spec, const Document& axes,
                            const Document& dtypes, const Document& operation_spec) {
  std::set<std::string> facets;
  for (const auto& [name, tensor] : members_of(field(workload_spec, "tensors"))) {
    facets.insert(to_json_text(field(tensor, "shape")));
  }
  for (const auto& [name, value] : members_of(axes))
    facets.insert(name + "=" + to_json_text(value));
  for (const auto& [name, scalar] : members_of(field(workload_spec, "scalars"))) {
    if (text_at(scalar, "dtype") == "bool" && number_at(scalar, "value") != 0)
      facets.insert("option:" + name);
  }
  for (const std::string& dtype : strings_of(dtypes)) facets.insert("dtype:" + dtype);
  for (const Document& input : items_of(field(operation_spec, "inputs"))) {
    const std::string& layout = text_at(input, "tensor.layout");
    facets.insert("layout:" + (layout.empty() ? "contiguous" : layout));
  }
  return " " + joined({facets.begin(), facets.end()}, " ") + " ";
}

bool is_requested_case(const Query& query, std::string_view facets) {
  return (query.shape.empty() || has_facet(facets, shape_text(query.shape))) &&
         std::all_of(query.axes.begin(), query.axes.end(), [&](const auto& axis) {
           return has_facet(facets, axis.first + "=" + std::to_string(axis.second));
         });
}

std::string variant_of(std::string_view facets) {
  return joined(values_after(facets, "dtype:"), " ") + " " +
         joined(values_after(facets, "option:"), " ");
}

bool names_hardware(std::string_view requested, std::string_view product) {
  return requested.empty() ||
         spaced_words(product).find(spaced_words(requested)) != std::string::npos;
}

Document workload_mismatches(const Query& query, std::string_view facets,
                             std::string_view operation_slug) {
  Document mismatches = array_of({});
  const auto differ = [&](std::string_view name, const std::string& requested,
                          const std::vector<std::string>& observed) {
    append(mismatches, object_of({{"field", name},
                                  {"requested", requested},
                                  {"observed", unless_empty(joined(observed, ", "))}}));
  };

  if (const std::string shape = shape_text(query.shape);
      !query.shape.empty() && !has_facet(facets, shape)) {
    std::vector<std::string> shapes = values_after(facets, "[");
    for (std::string& observed : shapes) observed.insert(0, 1, '[');
    differ("shape", shape, shapes);
  }
  for (const auto& [axis, value] : query.axes) {
    const std::string requested = std::to_string(value);
    if (!has_facet(facets, fmt::format("{}={}", axis, value)))
      differ(axis, requested, values_after(facets, axis + "="));
  }
  for (const std::string& dtype : query.dtypes) {
    const auto observed = values_after(facets, "dtype:");
    const auto covers = [&](std::string_view other) { return dtype_covers(dtype, other); };
    if (std::none_of(observed.begin(), observed.end(), covers) && !covers(operation_slug)) {
      differ("dtype", dtype, observed);
    }
  }
  if (!query.layout.empty() && !has_facet(facets, "layout:" + query.layout)) {
    differ("layout", query.layout, values_after(facets, "layout:"));
  }
  return mismatches;
}

}  // namespace warpmark::index
