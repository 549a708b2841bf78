#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <algorithm>

#include "index/display.hpp"
#include "index/policy/deployability.hpp"
#include "index/policy/headroom.hpp"
#include "index/policy/ranking.hpp"
#include "index/policy/techniques.hpp"
#include "run/manifest/parse.hpp"
#include "support/property.hpp"

namespace warpmark::index {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// Small numbers, so that equal values and touching intervals are common.
std::vector<Contender> cohort_from(const std::vector<std::uint32_t>& draws) {
  std::vector<Contender> runs;
  for (std::uint32_t draw : draws) {
    draw *= 2654435761U;
    const double value = (draw >> 8) % 40;
    Contender run{std::ssize(runs),
                  std::to_string(runs.size()),
                  value,
                  {},
                  {},
                  static_cast<Evidence>(draw >> 30),
                  std::to_string((draw >> 14) % 9)};
    if ((draw >> 20) % 8 != 0) {
      run.low = value - (draw >> 23) % 4;
      run.high = value + (draw >> 26) % 4;
    }
    runs.push_back(run);
  }
  return runs;
}

bool tie(const Contender& a, const Contender& b, Profile profile) {
  return a.value == b.value ||
         (profile == Profile::kStrictExact && a.low && b.low && a.low <= b.high && b.low <= a.high);
}

std::vector<std::string> order_of(const std::vector<Contender>& runs, Profile profile) {
  std::vector<std::string> order;
  for (const Standing& standing : rank_cohort(runs, profile)) {
    order.push_back(standing.contender->id + "#" + std::to_string(standing.rank) +
                    (standing.tied_with_previous ? "=" : ""));
  }
  return order;
}

TEST(Ranking, TiesDoNotChain) {
  const std::vector<Contender> runs = {
      {1, "a", 10, 9, 11}, {2, "b", 12, 11, 13, kVerified}, {3, "c", 14, 12.5, 15}};
  EXPECT_THAT(order_of(runs, Profile::kStrictExact), ElementsAre("b#1", "a#1=", "c#2"));
  EXPECT_THAT(order_of(runs, Profile::kSourceNative), ElementsAre("a#1", "b#2", "c#3"));
}

TEST(Ranking, RanksAreDenseOrderedAndAsLargeAsTiesAllow) {
  expect_property([](const std::vector<std::uint32_t>& draws, bool strict) {
    const Profile profile = strict ? Profile::kStrictExact : Profile::kSourceNative;
    const std::vector<Contender> runs = cohort_from(draws);
    const std::vector<Standing> standings = rank_cohort(runs, profile);
    RC_ASSERT(standings.size() == runs.size());
    std::map<int, double> lowest;
    int previous = 0;
    for (const auto& [run, rank, tied] : standings) {
      RC_ASSERT(rank == previous + (tied ? 0 : 1));
      previous = rank;
      double& value = lowest.try_emplace(rank, run->value).first->second;
      value = std::min(value, run->value);
    }
    std::set<int> kept_apart = {1};
    for (const Standing& a : standings) {
      for (const Standing& b : standings) {
        const bool ties = tie(*a.contender, *b.contender, profile);
        RC_ASSERT(a.rank != b.rank || ties);
        RC_ASSERT(a.rank >= b.rank || a.contender->value < b.contender->value);
        if (b.rank == a.rank + 1 && b.contender->value == lowest[b.rank] && !ties)
          kept_apart.insert(b.rank);
      }
    }
    RC_ASSERT(kept_apart.size() == std::max<std::size_t>(lowest.size(), 1));
    RC_ASSERT(order_of({runs.rbegin(), runs.rend()}, profile) == order_of(runs, profile));
  });
}

TEST(Ranking, ARecordBeatsEverythingBeforeIt) {
  expect_property([](const std::vector<std::uint32_t>& draws) {
    const std::vector<Contender> runs = cohort_from(draws);
    const auto records = record_history(runs);
    for (const Contender& run : runs) {
      const bool matched_earlier = std::ranges::any_of(runs, [&](const Contender& other) {
        return std::tie(other.observed_at, other.id) < std::tie(run.observed_at, run.id) &&
               other.value <= run.value;
      });
      RC_ASSERT(std::ranges::count(records, &run) == (matched_earlier ? 0 : 1));
    }
  });
}

TEST(Licences, MustBeSpdxExpressions) {
  EXPECT_EQ(spdx_expression("apache-2.0"), "Apache-2.0");
  EXPECT_EQ(spdx_expression("(mit OR GPL-2.0+) AND Apache-2.0 WITH LLVM-exception"),
            "(MIT OR GPL-2.0+) AND Apache-2.0 WITH LLVM-exception");
  EXPECT_EQ(spdx_expression("LicenseRef-Own"), "LicenseRef-Own");
  for (const char* text :
       {"", "Apache 2", "MIT OR", "(MIT", "MIT) OR (ISC", "MIT WITH ISC", "MIT ISC"}) {
    EXPECT_EQ(spdx_expression(text), std::nullopt) << text;
  }
}

TEST(Deployability, NamesEachObstacle) {
  const auto assess = [](const std::string& install) {
    return assess_deployability(parse_strict_json(
        R"({"spec": {"source": {"contentDigest": ""}, "licensing": {"declared": "mit"},
          "buildVariants": [{"install": )" +
        install + "}]}}"));
  };
  EXPECT_THAT(assess_deployability(object_of({})).obstacles,
              ElementsAre("NO_PUBLIC_SOURCE", "NO_INSTALL_RECIPE", "LICENSE_UNKNOWN"));
  EXPECT_THAT(assess(R"({"kind": "pip", "package": "k"})").obstacles,
              ElementsAre("INSTALL_UNPINNED"));
  EXPECT_THAT(assess(R"({"kind": "container", "package": "host:5000/k"})").obstacles,
              ElementsAre("INSTALL_UNPINNED"));
  EXPECT_THAT(
      assess(R"({"kind": "git", "repository": "https://example.org/k", "commit": "ab"})").obstacles,
      IsEmpty());
  EXPECT_EQ(assess(R"({"kind": "pip", "package": "k; true", "version": "1"})").install_command,
            "pip install 'k; true==1'");
}

std::vector<std::string> found_in(std::string_view source, SourceLanguage language) {
  std::vector<std::string> found;
  for (const Technique& technique : detect_techniques(source, language)) {
    found.push_back(technique.trait + (technique.value ? "=" + *technique.value : "") + "@" +
                    std::to_string(technique.line));
  }
  return found;
}

TEST(Techniques, PythonDocstringsAndCommentsAreNotCode) {
  EXPECT_THAT(found_in(R"py("""An fp4 kernel.
It uses split_k.
"""
def run(x):  # persistent
    r'''mbarrier'''
    tag = "#"; BLOCK_M: tl.constexpr = 64
    return build(
        """
        // cp.async.bulk would be faster
        __shared__ float tile[8];
        """)
)py",
                       SourceLanguage::kPython),
              ElementsAre("shared-memory@10", "tile-m=64@6"));
}

TEST(Techniques, CppCommentsAreNotCode) {
  const std::string source =
      "/* tcgen05.mma\n   setmaxnreg */ char quote = '\"';  // dsmem\r\n"
      "*out = load<float4>(\"https://x\"); asm volatile(\"cp.async.bulk.tensor\");\r\n";
  EXPECT_THAT(found_in(source, SourceLanguage::kCpp),
              ElementsAre("inline-ptx@3", "tma@3", "vector-width=float4@3"));
  EXPECT_THAT(detect_techniques(source, SourceLanguage::kCpp).at(0).evidence,
              testing::EndsWith("tensor\");"));
}

TEST(Techniques, EmbeddedBinariesAndLongLines) {
  EXPECT_THAT(
      found_in("b = 'AAAA0000AAAA0000AAAAsplitkAAAA0000AAAA0000AAAA'", SourceLanguage::kPython),
      IsEmpty());
  const std::string line = std::string(300, '-') + "dsmem" + std::string(300, '-');
  EXPECT_EQ(detect_techniques(line, SourceLanguage::kCpp).at(0).evidence, line.substr(240, 180));
}

TEST(Headroom, TakesTheLargerFloorAndAveragesASuiteGeometrically) {
  const Document gemm = parse_strict_json(R"({"family": "gemm", "axes": {}, "inputs": [
      {"name": "a", "tensor": {"shape": ["m", "k"], "dtype": "bf16"}},
      {"name": "b", "tensor": {"shape": ["n", "k"], "dtype": "bf16"}}]})");
  const Document suite = parse_strict_json(
      R"({"cases": [{"axes": {"m": 1, "n": 999, "k": 3350}},
                    {"axes": {"m": 1000, "n": 1000, "k": 989}}]})");
  // 6.7 MB at 3350 GB/s, and 1.978 GFLOP at 989 TFLOP/s: 2 µs each.
  EXPECT_NEAR(
      required_number(estimate_headroom(gemm, suite, "NVIDIA H100 80GB HBM3", 5000), "floorNs"),
      2000, 1e-6);
  EXPECT_EQ(number_at(estimate_headroom(gemm, suite, "NVIDIA H100 80GB HBM3", 5000), "ratio"), 2.5);
  EXPECT_EQ(text_at(estimate_headroom(gemm, suite, "NVIDIA H100 PCIe", 5000), "hardware"),
            "H100 PCIe");
  EXPECT_TRUE(estimate_headroom(gemm, suite, "NVIDIA H2000", 5000).is_null());
}

TEST(Headroom, CountsOnlyThePagesInUse) {
  const Document workload = parse_strict_json(R"({"axes": {"num_pages": 1000, "num_kv_indices": 10},
      "tensors": {"k_cache": {"shape": [1000, 64], "dtype": "bf16"},
                  "q": {"shape": [8], "dtype": "mxfp4"}}})");
  EXPECT_EQ(number_at(estimate_headroom(object_of({}), workload, "B200", 1), "bytes"),
            10 * 64 * 2 + 4);
}

TEST(Display, RoundsBeforeChoosingAUnit) {
  EXPECT_EQ(format_duration(812), "812 ns");
  EXPECT_EQ(format_duration(9996), "10.0 µs");
  EXPECT_EQ(format_duration(999'990), "1.00 ms");
  EXPECT_EQ(format_duration(2.5e12), "2500.0 s");
}

}  // namespace
}  // namespace warpmark::index
