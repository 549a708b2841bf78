#pragma once

#include <functional>
#include <string>

#include "cli/command.hpp"
#include "cli/journal.hpp"

// One run spread over several processes. A case is never split, so its backends share a card.
namespace warpmark {

// The cases whose index leaves `number` - 1 when divided by `count`.
struct Shard {
  size_t number = 1;
  size_t count = 1;

  [[nodiscard]] bool owns(size_t index) const { return index % count == number - 1; }
};

// From --shard I/N. Throws InputError.
Shard shard_from(const Flags& flags);

// Runs `warpmark bench ARGUMENTS` as shards, on the GPUs of --devices or under --slurm, until the
// journal has every case or the lost ones have been tried three times. `while_waiting` is called
// a few times a second; if it throws, the shards are stopped.
void run_shards(Arguments arguments, const BenchPlan& plan, Journal& journal,
                const std::function<void()>& while_waiting);

}  // namespace warpmark
