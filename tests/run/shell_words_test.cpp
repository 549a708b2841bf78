#include "run/shell_words.hpp"

#include <gmock/gmock.h>

#include "support/property.hpp"
#include "warpmark/error.hpp"

namespace warpmark {
namespace {

TEST(ShellWords, SplitAsAShellWould) {
  EXPECT_THAT(split_words(R"( a	"b \"c\" \d" e\ f 'g\'h#i "" # comment)"),
              testing::ElementsAre("a", R"(b "c" \d)", "e f", R"(g\h#i)", ""));
  EXPECT_THROW(split_words("--case_tag 'open"), InputError);
}

TEST(ShellWords, JoiningThenSplittingChangesNothing) {
  expect_property([] {
    const auto letter = rc::gen::elementOf(std::string("a '\"\\$#`\t;-"));
    const auto words =
        *rc::gen::container<std::vector<std::string>>(rc::gen::container<std::string>(letter));
    RC_ASSERT(split_words(join_words(words)) == words);
  });
}

}  // namespace
}  // namespace warpmark
