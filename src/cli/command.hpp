#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Flags for the subcommands. Only command.cpp includes CLI11, which is slow to compile.
namespace warpmark {

inline constexpr int kExitFine = 0;
inline constexpr int kExitFailed = 1;  // a check failed, a case could not run, or a regression
inline constexpr int kExitUsage = 2;

using Arguments = std::span<const std::string>;

enum class FlagKind {
  kSwitch,      // may repeat; Flags::count says how often
  kValue,       // the last one wins
  kList,        // space-separated values
  kPositional,  // one word
  kPositionals  // any number of words
};

struct Flag {
  std::string name;  // as the help shows it. '-' and '_' are alike, and unique prefixes work
  FlagKind kind = FlagKind::kValue;
  std::string help;                  // without it the flag is hidden
  std::vector<std::string> choices;  // for kValue
  char letter = 0;
};

struct Usage {
  std::string command;  // "warpmark bench"
  std::string summary;
  std::vector<Flag> flags;
  std::string footer;
};

// Thrown for --help. main() prints the text.
struct HelpRequest {
  std::string text;
};

// What was typed. Getters throw an InputError that names the flag.
class Flags {
 public:
  using Values = std::map<std::string, std::vector<std::string>, std::less<>>;

  Flags() = default;
  explicit Flags(Values values) : values_(std::move(values)) {}

  [[nodiscard]] const Values& values() const { return values_; }
  [[nodiscard]] bool has(std::string_view name) const { return values_.contains(name); }
  [[nodiscard]] int count(std::string_view name) const;
  [[nodiscard]] std::vector<std::string> list(std::string_view name) const;
  [[nodiscard]] std::string text(std::string_view name, std::string_view fallback = "") const;
  [[nodiscard]] int64_t integer(std::string_view name, int64_t fallback, int64_t minimum = 0) const;
  [[nodiscard]] double real(std::string_view name, double fallback, double minimum = 0) const;

 private:
  Values values_;
};

// Throws InputError or HelpRequest.
Flags parse_flags(const Usage& usage, Arguments arguments);

// Writes to standard output and flushes. Throws an Error if that fails.
void print_out(std::string_view text);

// Runs `warpmark ARGUMENTS...` and returns its exit status.
int run_command_line(Arguments arguments);

}  // namespace warpmark
