#include "core/elements.hpp"
#include "core/for_each.hpp"
#include "ops/norm/reference.hpp"

namespace warpmark::norm {
namespace {

template <class Accumulator>
struct NormRow {
  Operands t;
  float limit;
  RowSelection rows;

  WARPMARK_HOST_DEVICE void operator()(int64_t row) const {
    if (!rows.contains(row)) return;
    const int64_t width = t.x.width();
    const int64_t x_row = row_offset(t.x, row);
    const int64_t residual_row = row_offset(t.residual, row);
    const auto z = [&](int64_t column) {
      const float x = load(t.x, x_row + column);
      return t.residual.present() ? x + load(t.residual, residual_row + column) : x;
    };

    Accumulator squares = 0;
    for (int64_t column = Team::lane(); column < width; column += Team::size()) {
      const Accumulator value = z(column);
      squares += value * value;
    }
    const Accumulator root = std::sqrt(Team::sum(squares) / width + t.eps);
    const float scale = t.device_scale.present() ? t.scale * load(t.device_scale, 0) : t.scale;
    const Accumulator factor = 1 / (root * scale);

    const int64_t out_row = row_offset(t.out, row);
    const int64_t sum_row = row_offset(t.sum, row);
    for (int64_t column = Team::lane(); column < width; column += Team::size()) {
      const float value = z(column);
      const float result = value * factor * (load(t.weight, column) + t.weight_offset);
      if (t.sum.present()) store(t.sum, sum_row + column, value);
      store(t.out, out_row + column, fabsf(result) > limit ? copysignf(limit, result) : result);
    }
  }
};

struct UnevenRow {
  Tensor x;
  Tensor residual;
  uint64_t seed;

  WARPMARK_HOST_DEVICE void scale_row(const Tensor& tensor, int64_t row, float scale) const {
    const int64_t offset = row_offset(tensor, row);
    for (int64_t column = Team::lane(); column < tensor.width(); column += Team::size()) {
      store(tensor, offset + column, load(tensor, offset + column) * scale);
    }
  }

  WARPMARK_HOST_DEVICE void operator()(int64_t row) const {
    const uint64_t turn = (seed * 0x9E3779B97F4A7C15U >> 32) + row;
    const float scale = turn % 4 == 0 ? 0x1p-10F : turn % 4 == 2 ? 4 : 1;
    if (scale != 1) scale_row(x, row, scale);
    if (scale != 1 && residual.present()) scale_row(residual, row, scale);
    Team::sync();
    if (Team::lane() != 0) return;
    const int64_t width = x.width();
    const float peak = scale * sqrtf(static_cast<float>(width)) / 2;
    store(x, row_offset(x, row), peak);
    store(x, row_offset(x, row) + static_cast<int64_t>(turn * 2654435761U % width), -peak);
    store(x, row_offset(x, row) + width - 1, peak);
  }
};

}  // namespace

void make_rows_uneven(const Tensor& x, const Tensor& residual, uint64_t seed, Executor where) {
  for_each_team(where, row_count(x), UnevenRow{x, residual, seed});
}

void reference(const Operands& operands, float limit, const ReferenceJob& job) {
  if (job.fp64) {
    for_each_team(job.where, row_count(operands.x), NormRow<double>{operands, limit, job.rows});
  } else {
    for_each_team(job.where, row_count(operands.x), NormRow<float>{operands, limit, job.rows});
  }
}

}  // namespace warpmark::norm
