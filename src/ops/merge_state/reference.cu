#include <cmath>

#include "core/elements.hpp"
#include "core/for_each.hpp"
#include "ops/merge_state/reference.hpp"

namespace warpmark::merge {
namespace {

template <class Accumulator>
struct MergeRow {
  AttentionState a;
  AttentionState b;
  AttentionState merged;
  RowSelection rows;

  WARPMARK_HOST_DEVICE static int64_t lse_offset(const Tensor& lse, int64_t row) {
    return row / lse.shape[1] * lse.strides[0] + row % lse.shape[1] * lse.strides[1];
  }

  WARPMARK_HOST_DEVICE void operator()(int64_t row) const {
    if (!rows.contains(row)) return;
    const Accumulator lse_a = load(a.lse, lse_offset(a.lse, row));
    const Accumulator lse_b = load(b.lse, lse_offset(b.lse, row));
    const Accumulator larger = lse_a > lse_b ? lse_a : lse_b;
    const Accumulator lse =
        larger == -INFINITY
            ? larger
            : larger + std::log2(std::exp2(lse_a - larger) + std::exp2(lse_b - larger));
    const auto term = [&](const Tensor& output, Accumulator own_lse,
                          int64_t column) -> Accumulator {
      if (own_lse == -INFINITY) return 0;
      return std::exp2(own_lse - lse) * load(output, row_offset(output, row) + column);
    };
    for (int64_t column = Team::lane(); column < a.output.width(); column += Team::size()) {
      store(merged.output, row_offset(merged.output, row) + column,
            term(a.output, lse_a, column) + term(b.output, lse_b, column));
    }
    if (merged.lse.present() && Team::lane() == 0)
      store(merged.lse, lse_offset(merged.lse, row), lse);
  }
};

}  // namespace

void reference(const AttentionState& a, const AttentionState& b, const AttentionState& merged,
               const ReferenceJob& job) {
  if (job.fp64) {
    for_each_team(job.where, row_count(a.output), MergeRow<double>{a, b, merged, job.rows});
  } else {
    for_each_team(job.where, row_count(a.output), MergeRow<float>{a, b, merged, job.rows});
  }
}

}  // namespace warpmark::merge
