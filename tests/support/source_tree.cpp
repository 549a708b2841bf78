#include "support/source_tree.hpp"

namespace warpmark {

std::filesystem::path source_tree() {
  return WARPMARK_SOURCE_DIR;
}

}  // namespace warpmark
