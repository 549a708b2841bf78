// The launches of the MLA kernels, for the host-only launcher.
#pragma once

#include "core/card.hpp"
#include "ops/mla/params.hpp"
#include "warpmark/tensor.hpp"

namespace warpmark::mla {

struct KernelTypes {
  DType element = DType::kBFloat16;  // or kFloat16
  bool fp8_cache = false;
};

int narrow_clusters_resident(const Card& card, int cluster_size);

void launch_narrow(const Card& card, KernelTypes types, Team team, const Params& params,
                   const LaunchOptions& options);
void launch_wide(const Card& card, KernelTypes types, const Params& params,
                 const LaunchOptions& options);
void launch_wide_merge(const Card& card, DType element, const Params& params, Stream stream);

}  // namespace warpmark::mla
