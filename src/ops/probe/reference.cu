#include "core/elements.hpp"
#include "core/for_each.hpp"
#include "ops/probe/probe_kernels.hpp"

namespace warpmark::probe {
namespace {

struct DigestGroup {
  Tensor words;
  Tensor digests;

  WARPMARK_HOST_DEVICE void operator()(int64_t group) const {
    const int64_t end = std::min((group + 1) * kReadGroupWords, words.width());
    uint32_t digest = 0;
    for (int64_t word = group * kReadGroupWords; word < end; ++word) {
      digest ^= element_at<uint32_t>(words, word);
    }
    store(digests, group, static_cast<float>(digest & kDigestMask));
  }
};

struct CopyElement {
  CopyOperands t;

  WARPMARK_HOST_DEVICE void operator()(int64_t index) const {
    const float first = load(t.first, index);
    store(t.out, index, t.second.present() ? first + load(t.second, index) : first);
    if (t.second_out.present()) store(t.second_out, index, first);
  }
};

}  // namespace

void read_reference(const Tensor& words, const Tensor& digests, const ReferenceJob& job) {
  for_each_index(job.where, digests.elements(), DigestGroup{words, digests});
}

void copy_reference(const CopyOperands& operands, const ReferenceJob& job) {
  for_each_index(job.where, operands.first.elements(), CopyElement{operands});
}

}  // namespace warpmark::probe
