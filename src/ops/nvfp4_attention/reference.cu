// The contract, step by step. Only the sums and the softmax use the accumulator's precision.
#include <cmath>
#include <utility>

#include "core/elements.hpp"
#include "core/for_each.hpp"
#include "core/fp4.hpp"
#include "ops/nvfp4_attention/reference.hpp"

namespace warpmark::nvfp4 {
namespace {

constexpr int kParts = 8192;

struct Maxima {
  float parts[kParts];
  float query;
  float key;
  float value;
  float weights;
};

// Rows outside a sampled check matter only through the largest probability, and so not at all once
// that is known to be 1.
struct NeededRows {
  RowSelection selected;
  const float* largest_selected = nullptr;

  [[nodiscard]] WARPMARK_HOST_DEVICE bool contains(int64_t row) const {
    return selected.contains(row) || (largest_selected != nullptr && *largest_selected < 1);
  }
};

struct LargestOfPart {
  Tensor tensor;
  NeededRows rows;
  float* parts;

  WARPMARK_HOST_DEVICE void operator()(int64_t part) const {
    float largest = 0;
    for (int64_t row = part; row < row_count(tensor); row += kParts) {
      if (!rows.contains(row)) continue;
      const int64_t offset = row_offset(tensor, row);
      for (int64_t column = Team::lane(); column < tensor.width(); column += Team::size()) {
        largest = fmaxf(largest, fabsf(load(tensor, offset + column)));
      }
    }
    parts[part] = Team::max(largest);
  }
};

void find_largest(Executor where, const Tensor& tensor, NeededRows rows, Maxima* maxima,
                  float* largest) {
  for_each_team(where, kParts, LargestOfPart{tensor, rows, maxima->parts});
  const Tensor parts = dense_tensor(maxima->parts, DType::kFloat32, {1, kParts});
  for_each_team(where, 1, LargestOfPart{parts, {}, largest});
}

// Blocks run along the last axis, which may have any stride on either side.
struct QuantizeBlock {
  Tensor source;
  Tensor destination;
  const float* largest;
  RowSelection rows;

  WARPMARK_HOST_DEVICE void operator()(int64_t item) const {
    const int64_t row_blocks = source.shape[3] / kNvfp4BlockSize;
    const int64_t row = item / row_blocks;
    if (!rows.contains(row)) return;
    const int64_t first = item % row_blocks * kNvfp4BlockSize;
    const int64_t from = row_offset(source, row);
    const int64_t to = row_offset(destination, row);
    const auto x = [&](int i) { return load(source, from + (first + i) * source.strides[3]); };

    float block_largest = 0;
    for (int i = 0; i < kNvfp4BlockSize; ++i) block_largest = fmaxf(block_largest, fabsf(x(i)));
    const auto tensor_scale = Nvfp4TensorScale::from_largest(*largest);
    const Nvfp4BlockScale scale = tensor_scale.block_scale(tensor_scale.scale_code(block_largest));
    for (int i = 0; i < kNvfp4BlockSize; ++i) {
      element_at<uint16_t>(destination, to + (first + i) * destination.strides[3]) =
          BFloat16::encode(scale.quantize(x(i)));
    }
  }
};

void quantize(Executor where, const QuantizeBlock& body) {
  for_each_index(where, body.source.elements() / kNvfp4BlockSize, body);
}

// A product of dense, quantised [batch, heads, rows, depth] and [batch, kv_heads, depth, columns].
template <class Accumulator>
struct Product {
  Tensor left;
  Tensor right;
  const float* largest_left;
  const float* largest_right;

  // Calls use(column, bf16(bf16(sum) * scale)) for this lane's columns of one row.
  template <class Use>
  WARPMARK_HOST_DEVICE void for_row(int64_t row, const Use& use) const {
    constexpr int kAtOnce = 4;
    const int64_t depth = left.width();
    const int64_t columns = right.width();
    const int64_t kv_index = row / left.shape[2] / (left.shape[1] / right.shape[1]);
    const uint16_t* factors = &element_at<uint16_t>(left, row * depth);
    const uint16_t* matrix = &element_at<uint16_t>(right, kv_index * depth * columns);
    const float scale = product_scale(Nvfp4TensorScale::from_largest(*largest_left),
                                      Nvfp4TensorScale::from_largest(*largest_right));
    for (int64_t first = Team::lane(); first < columns; first += kAtOnce * Team::size()) {
      Accumulator sums[kAtOnce] = {};
      for (int64_t at = 0; at < depth; ++at) {
        const float factor = BFloat16::decode(factors[at]);
        const uint16_t* others = matrix + at * columns + first;
        // Exact in fp32: each side has 6 significant bits.
        for (int i = 0; i < kAtOnce; ++i) {
          sums[i] += factor * BFloat16::decode(others[i * Team::size()]);
        }
      }
      for (int i = 0; i < kAtOnce; ++i) {
        use(first + i * Team::size(),
            BFloat16::round(BFloat16::round(static_cast<float>(sums[i])) * scale));
      }
    }
  }
};

// The row of `weights` holds the scores on the way, as they are bf16 values too.
template <class Accumulator>
struct WeightsRow {
  Product<Accumulator> product;
  Tensor mask;
  Tensor weights;
  NeededRows rows;

  WARPMARK_HOST_DEVICE void operator()(int64_t row) const {
    if (!rows.contains(row)) return;
    const int64_t tokens = weights.width();
    const int64_t batch = row / tokens / weights.shape[1];
    const int64_t mask_row = row_offset(mask, batch * tokens + row % tokens);
    const int64_t offset = row_offset(weights, row);

    float maximum = -FLT_MAX;
    product.for_row(row, [&](int64_t key, float value) {
      constexpr float kScale = kSoftmaxScale.whole;
      const float score =
          BFloat16::round(BFloat16::round(value * kScale) + load(mask, mask_row + key));
      store(weights, offset + key, score);
      maximum = fmaxf(maximum, score);
    });
    maximum = Team::max(maximum);
    const auto weight = [&](int64_t key) {
      return std::exp(static_cast<Accumulator>(load(weights, offset + key)) - maximum);
    };
    Accumulator sum = 0;
    for (int64_t key = Team::lane(); key < tokens; key += Team::size()) sum += weight(key);
    sum = Team::sum(sum);
    for (int64_t key = Team::lane(); key < tokens; key += Team::size()) {
      const Accumulator probability = sum == 0 ? 0 : weight(key) / sum;
      store(weights, offset + key, BFloat16::round(static_cast<float>(probability)));
    }
  }
};

template <class Accumulator>
struct OutputRow {
  Product<Accumulator> product;
  Tensor output;
  RowSelection rows;

  WARPMARK_HOST_DEVICE void operator()(int64_t row) const {
    if (!rows.contains(row)) return;
    const int64_t offset = row_offset(output, row);
    product.for_row(row,
                    [&](int64_t channel, float value) { store(output, offset + channel, value); });
  }
};

Tensor transposed(Tensor tensor) {
  std::swap(tensor.shape[2], tensor.shape[3]);
  std::swap(tensor.strides[2], tensor.strides[3]);
  return tensor;
}

template <class Accumulator>
void run(const Call& call, const ReferenceJob& job) {
  const Executor where = job.where;
  const Tensor& query = call.tensors[kQuery];
  const Tensor& key = call.tensors[kKey];
  const Tensor& value = call.tensors[kValue];
  const Tensor& weights = job.results[kWeights];
  auto* maxima = static_cast<Maxima*>(job.scratch);
  auto* unused = reinterpret_cast<uint16_t*>(maxima + 1);
  const auto dense_like = [&](const Tensor& model) {
    return dense_tensor(std::exchange(unused, unused + model.elements()), DType::kBFloat16,
                        std::span(model.shape.data(), 4));
  };
  const Product<Accumulator> scores{dense_like(query), dense_like(transposed(key)), &maxima->query,
                                    &maxima->key};
  const Product<Accumulator> outputs{dense_like(weights), dense_like(value), &maxima->weights,
                                     &maxima->value};

  find_largest(where, query, {}, maxima, &maxima->query);
  find_largest(where, key, {}, maxima, &maxima->key);
  find_largest(where, value, {}, maxima, &maxima->value);
  quantize(where, {query, scores.left, &maxima->query});
  quantize(where, {key, transposed(scores.right), &maxima->key});
  quantize(where, {transposed(value), transposed(outputs.right), &maxima->value});

  const auto find_weights = [&](NeededRows rows) {
    for_each_team(where, row_count(query),
                  WeightsRow<Accumulator>{scores, call.tensors[kMask], weights, rows});
    find_largest(where, weights, rows, maxima, &maxima->weights);
  };
  find_weights({job.rows});
  if (job.rows.wanted != nullptr) find_weights({job.rows, &maxima->weights});

  quantize(where, {weights, outputs.left, &maxima->weights, job.rows});
  for_each_team(where, row_count(query),
                OutputRow<Accumulator>{outputs, job.results[kOutput], job.rows});
}

}  // namespace

size_t reference_scratch_bytes(const Shape& shape) {
  const int64_t elements =
      shape.query_rows() * (kHeadSize + shape.tokens) + 2 * shape.key_rows() * kHeadSize;
  return sizeof(Maxima) + sizeof(uint16_t) * elements;
}

void reference(const Call& call, const ReferenceJob& job) {
  job.fp64 ? run<double>(call, job) : run<float>(call, job);
}

}  // namespace warpmark::nvfp4
