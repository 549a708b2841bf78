// Keeps what is derived from a cohort's runs up to date: ranks, counts and record events.
#pragma once

#include <cstdint>

#include "index/store/database.hpp"

namespace warpmark::index {

// To be called after any change to a run, in the same transaction: for its cohort and its
// implementation, or settle_run for both.
void settle_cohort(Database& database, std::int64_t cohort);
void settle_implementation(Database& database, std::int64_t implementation);
void settle_run(Database& database, std::int64_t run);

}  // namespace warpmark::index
