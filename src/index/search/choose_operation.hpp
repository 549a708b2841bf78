// Which operation a query means.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "index/search/query.hpp"
#include "index/view/measured.hpp"

namespace warpmark::index {

struct OperationChoice {
  std::optional<std::int64_t> chosen;  // Unset when nothing matches or nothing breaks a tie.
  std::vector<std::int64_t> others;    // Likeliest first.
};

// The best name wins. Among names about as good: one measured as asked, then the most measured.
OperationChoice choose_operation(Index& index, const Query& query);

// The variable axes that the query's shape and bindings fix, or nothing if they contradict the
// operation.
std::optional<AxisValues> requested_axes(const Query& query, const Document& operation_spec);

}  // namespace warpmark::index
