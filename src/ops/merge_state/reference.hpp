#pragma once

#include "ops/call.hpp"
#include "warpmark/attention.hpp"

namespace warpmark::merge {

// A row of the job is one (token, head).
void reference(const AttentionState& a, const AttentionState& b, const AttentionState& merged,
               const ReferenceJob& job);

}  // namespace warpmark::merge
