#pragma once

#include <cstddef>

#include "bench/stopwatch.hpp"

namespace warpmark {

// On standard error: a bar after a second on a terminal, or else a line now and then.
class Progress {
 public:
  explicit Progress(size_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { erase(); }

  void set_done(size_t done) { done_ = done; }
  void draw();
  // Makes room for other output.
  void erase();

 private:
  size_t total_;
  size_t done_ = 0;
  bool on_terminal_;
  bool visible_ = false;
  Stopwatch elapsed_;
  double next_draw_seconds_;
};

}  // namespace warpmark
