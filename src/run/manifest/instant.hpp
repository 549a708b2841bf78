// Points in time, as milliseconds since 1970 in UTC.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace warpmark {

inline constexpr std::int64_t kMillisecondsPerDay = 86'400'000;

// Reads an ISO 8601 date or date and time, or throws InputError. No zone means UTC.
std::int64_t parse_instant(std::string_view text);
// Always as "2026-08-01T12:00:00.000Z", so that text order is time order.
std::string format_instant(std::int64_t milliseconds);
std::string normalized_instant(std::string_view text);
std::int64_t now_milliseconds();
std::string instant_days_ago(int days);
std::string instant_now();

}  // namespace warpmark
