#include "index/index.hpp"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <fstream>

#include "formats/import/bench_lines.hpp"
#include "index/annotations.hpp"
#include "index/api_keys.hpp"
#include "index/store/catalog.hpp"
#include "index/store/publisher.hpp"
#include "index/store/schema.hpp"
#include "index/view/line_diff.hpp"
#include "index/views.hpp"
#include "run/manifest/names.hpp"
#include "support/property.hpp"

namespace warpmark::index {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

int refusal_of(const std::function<void()>& request) {
  try {
    request();
  } catch (const Refusal& refusal) {
    return refusal.kind();
  }
  return 0;
}

std::vector<std::string> column(const Document& rows, std::string_view path) {
  std::vector<std::string> values;
  for (const Document& row : items_of(rows)) values.push_back(to_plain_text(field(row, path)));
  return values;
}

std::string catalog_of(Index& index, Audience audience) {
  std::string text;
  write_catalog(index, audience, [&](std::string_view line) { text += line; });
  return text;
}

class IndexTest : public testing::Test {
 protected:
  // Each run is a day later than the last.
  std::string add(const char* backend, double microseconds, const char* device = "NVIDIA H100") {
    Publisher publisher(index, Publisher::kImported);
    formats::Session session(publisher, {});
    const Document line = object_of({{"routine", "scan"},
                                     {"axes", object_of({{"n", 8}})},
                                     {"backend", backend},
                                     {"status", "passed"},
                                     {"median_us", microseconds},
                                     {"started_at", "2026-01-" + std::to_string(++day_)},
                                     {"protocol", object_of({})},
                                     {"environment", object_of({{"device", device}})}});
    const std::string digest = formats::add_bench_line(session, line, "tests").value();
    publisher.commit();
    return text_at(run_view(index, digest), "run.id");
  }
  Document retract(const std::string& run) {
    return file_correction(index, "admin",
                           object_of({{"action", "retract"}, {"runId", run}, {"reason", "wrong"}}));
  }
  Document supersede(const std::string& old_run, const std::string& run) {
    return file_correction(index, "admin",
                           object_of({{"action", "supersede"},
                                      {"runId", run},
                                      {"supersedesRunId", old_run},
                                      {"reason", "newer"}}));
  }
  Document attest(const std::string& run, const char* author, const std::string& body) {
    return file_attestation(index, run, author,
                            object_of({{"type", "reproduced"}, {"body", body}}));
  }
  Document report(const std::string& run) {
    return file_report(index, run, object_of({{"reason", "other"}, {"detail", "private"}}));
  }
  std::vector<std::string> ranking() {
    return column(field(operation_view(index, "scan"), "records"), "implementation.name");
  }

  Index index{"", Index::kTreatAsEmpty};

 private:
  int day_ = 10;
};

TEST_F(IndexTest, RetractionNamesANewLeaderOnlyWhenTheLeaderGoes) {
  const std::string slow = add("slow", 30);
  const std::string fair = add("fair", 20);
  const std::string fast = add("fast", 10);
  const auto events = [&] {
    return index.integer("SELECT count(*) FROM record_events WHERE cause = 'retraction'");
  };
  retract(fair);
  EXPECT_EQ(events(), 0);
  EXPECT_THAT(column(field(operation_view(index, "scan"), "history"), "previousValue"),
              ElementsAre("", "30000"));
  EXPECT_EQ(text_at(retract(fast), "newLeaderRunId"), slow);
  EXPECT_EQ(events(), 1);
  EXPECT_THAT(ranking(), ElementsAre("slow"));
  EXPECT_THAT(strings_of(field(run_view(index, fast), "cohort.ineligibleReasons")),
              ElementsAre("RETRACTED"));
  EXPECT_EQ(refusal_of([&] { retract(fast); }), 409);
  EXPECT_EQ(refusal_of([&] { retract("00000000"); }), 404);
}

TEST_F(IndexTest, AnImplementationsBestFollowsItsRuns) {
  const auto best = [&] {
    return column(field(operation_view(index, "scan"), "implementations"), "best.value");
  };
  add("kernel", 30);
  const std::string fastest = add("kernel", 10);
  add("kernel", 20);
  EXPECT_THAT(best(), ElementsAre("10000"));
  retract(fastest);
  EXPECT_THAT(best(), ElementsAre("20000"));
}

TEST_F(IndexTest, SupersessionIsOneToOneAndCannotLoop) {
  const std::string first = add("first", 10);
  const std::string second = add("second", 20);
  const std::string third = add("third", 30);
  supersede(first, second);
  EXPECT_THAT(ranking(), ElementsAre("second", "third"));
  EXPECT_EQ(text_at(run_view(index, first), "lifecycle.supersededById"), second);
  EXPECT_EQ(text_at(run_view(index, second), "lifecycle.supersedesId"), first);
  EXPECT_EQ(refusal_of([&] { supersede(first, third); }), 409);
  EXPECT_EQ(refusal_of([&] { supersede(third, second); }), 409);
  EXPECT_EQ(refusal_of([&] { supersede(second, first); }), 422);
}

TEST_F(IndexTest, NotesAreCheckedLimitedAndChangeNoEvidence) {
  const std::string run = add("kernel", 10);
  const std::int64_t generation = index.generation();
  for (int i = 0; i < kAttestationsPerAuthorPerDay; ++i) attest(run, "a", "same here");
  EXPECT_GT(index.generation(), generation);
  EXPECT_EQ(refusal_of([&] { attest(run, "a", "once more"); }), 429);
  EXPECT_EQ(refusal_of([&] { attest(run, "b", " "); }), 422);
  EXPECT_EQ(refusal_of([&] { attest(run, "b", std::string(2001, 'x')); }), 422);
  const std::string newest = text_at(attest(run, "b", "'); DROP TABLE runs; --"), "id");
  EXPECT_EQ(column(field(run_view(index, run), "attestations"), "body").at(0),
            "'); DROP TABLE runs; --");
  hide_attestation(index, newest);
  EXPECT_EQ(field(run_view(index, run), "attestations").size(), kAttestationsPerAuthorPerDay);
  EXPECT_EQ(text_at(run_view(index, run), "evidence"), "reported");
  for (int i = 0; i < kReportsPerRunPerDay; ++i) report(run);
  EXPECT_EQ(refusal_of([&] { report(run); }), 429);
  EXPECT_EQ(list_reports(index).size(), kReportsPerRunPerDay);
}

TEST_F(IndexTest, EvidenceRisesOnlyOnceThisMachineAgrees) {
  const std::string run = add("kernel", 100);
  const auto outcome = [&](const std::string& again, std::string_view machine) {
    const Document verdict = file_rerun(index, run, again, machine);
    return text_at(verdict, "outcome") + " " + text_at(verdict, "evidence");
  };
  EXPECT_EQ(outcome(add("kernel", 100, "NVIDIA H200"), machine_fingerprint()),
            "not_comparable reported");
  EXPECT_EQ(outcome(add("other", 100), machine_fingerprint()), "not_comparable reported");
  EXPECT_EQ(outcome(add("kernel", 106), machine_fingerprint()), "could_not_reproduce reported");
  EXPECT_TRUE(is_true(field(run_view(index, run), "lifecycle.disputed")));
  EXPECT_EQ(outcome(add("kernel", 101), "elsewhere"), "reproduced reported");
  EXPECT_EQ(outcome(add("kernel", 104), machine_fingerprint()), "reproduced replicated");
  EXPECT_FALSE(is_true(field(run_view(index, run), "lifecycle.disputed")));

  const std::string second = add("second", 50);
  file_rerun(index, second, add("second", 50), machine_fingerprint());
  EXPECT_EQ(
      text_at(file_rerun(index, second, add("second", 50), machine_fingerprint()), "evidence"),
      "verified");
}

TEST_F(IndexTest, ACatalogBringsBackEverythingThatWasFiled) {
  const std::string first = add("first", 10);
  const std::string second = add("second", 20);
  const std::string third = add("third", 30);
  file_rerun(index, third, add("third", 30), machine_fingerprint());
  retract(first);
  supersede(second, third);
  attest(third, "a", "shown");
  hide_attestation(index, text_at(attest(third, "a", "private"), "id"));
  report(third);
  const std::string catalog = catalog_of(index, Audience::kOwner);
  EXPECT_THAT(catalog, HasSubstr("private"));
  EXPECT_THAT(catalog_of(index, Audience::kPublic), testing::Not(HasSubstr("private")));

  const std::vector<std::filesystem::path> file = {testing::TempDir() + new_id() + ".jsonl"};
  std::ofstream(file[0]) << catalog;
  Index copy("", Index::kTreatAsEmpty);
  for (int repeat = 0; repeat < 2; ++repeat) {
    Publisher publisher(copy, Publisher::kImported);
    EXPECT_TRUE(formats::import_paths(file, publisher, {}).skipped.empty());
    publisher.commit();
    EXPECT_EQ(catalog_of(copy, Audience::kOwner), catalog);
    EXPECT_EQ(to_json_text(operation_view(copy, "scan")),
              to_json_text(operation_view(index, "scan")));
  }
  std::filesystem::remove(file[0]);
}

TEST_F(IndexTest, PagesNeitherRepeatNorSkipWhileRunsArrive) {
  std::vector<std::string> expected;
  for (int i = 0; i < 5; ++i) expected.insert(expected.begin(), add("kernel", 10));
  std::vector<std::string> seen;
  Page page{.limit = 2};
  do {
    const Document reply = list_runs(index, {.operation = "scan", .hardware = "h100"}, page);
    for (const std::string& id : column(field(reply, "runs"), "id")) seen.push_back(id);
    page.cursor = text_at(reply, "nextCursor");
    add("kernel", 10);
  } while (!page.cursor.empty());
  EXPECT_EQ(seen, expected);
  EXPECT_TRUE(field(list_runs(index, {.hardware = "h10"}, {}), "runs").empty());
  EXPECT_EQ(refusal_of([&] { list_runs(index, {}, {.cursor = "nonsense"}); }), 400);
}

TEST_F(IndexTest, ComparisonNamesTheFirstMaterialDifference) {
  std::vector<std::string> runs = {add("a", 20), add("b", 10)};
  EXPECT_THAT(column(field(compare_view(index, runs), "runs"), "rank"), ElementsAre("2", "1"));
  runs.push_back(add("a", 5, "NVIDIA H200"));
  runs.emplace_back("unknown");
  const Document view = compare_view(index, runs);
  EXPECT_EQ(text_at(view, "firstMaterialMismatch"), "environment");
  EXPECT_THAT(column(field(view, "runs"), "rank"), ElementsAre("", "", ""));
  EXPECT_THAT(strings_of(field(view, "missingIds")), ElementsAre("unknown"));
}

TEST_F(IndexTest, KeysAreCountedAndNeverStoredOrExported) {
  const std::string token = create_api_key(index, {"ci", {"submissions:write"}, 1});
  EXPECT_FALSE(use_api_key(index, token + "0"));
  EXPECT_THAT(use_api_key(index, token).value().scopes, ElementsAre("submissions:write"));
  EXPECT_EQ(refusal_of([&] { use_api_key(index, token); }), 429);
  EXPECT_THAT(to_json_text(index.all("SELECT * FROM api_keys")),
              testing::Not(HasSubstr(token.substr(3))));
  EXPECT_EQ(catalog_of(index, Audience::kOwner), "");
  EXPECT_TRUE(revoke_api_key(index, "ci"));
  EXPECT_FALSE(use_api_key(index, token));
}

TEST_F(IndexTest, MigrationKeepsDataAndIsAllOrNothing) {
  const std::string run = add("kernel", 10);
  std::vector<std::string_view> steps(schema_steps().begin(), schema_steps().end());
  steps.emplace_back("ALTER TABLE runs ADD COLUMN later DEFAULT 7");
  steps.emplace_back("not SQL");
  EXPECT_THROW(migrate(index, steps, "test"), StorageError);
  EXPECT_EQ(index.integer("PRAGMA user_version"), schema_steps().size());
  steps.pop_back();
  migrate(index, steps, "test");
  EXPECT_EQ(index.integer("SELECT later FROM runs WHERE id = ?", {run}), 7);
  EXPECT_THROW(migrate(index, schema_steps(), "test"), InputError);
}

TEST(LineDiff, IsAShortestScript) {
  expect_property([](const std::vector<bool>& first, const std::vector<bool>& second) {
    const auto lines = [](const std::vector<bool>& bits) {
      std::vector<std::string> text = {"start"};
      for (const bool bit : bits) text.emplace_back(bit ? "a" : "b");
      return text;
    };
    const auto before = lines(first);
    const auto after = lines(second);
    std::vector common(before.size() + 1, std::vector<std::ptrdiff_t>(after.size() + 1));
    for (std::size_t i = 0; i < before.size(); ++i) {
      for (std::size_t j = 0; j < after.size(); ++j) {
        common[i + 1][j + 1] =
            before[i] == after[j] ? common[i][j] + 1 : std::max(common[i][j + 1], common[i + 1][j]);
      }
    }
    const auto kinds =
        column(field(line_diff(joined(before, "\n"), joined(after, "\r\n")), "lines"), "kind");
    RC_ASSERT(std::ranges::count(kinds, "del") == std::ssize(before) - common.back().back());
    RC_ASSERT(std::ranges::count(kinds, "add") == std::ssize(after) - common.back().back());
  });
}

TEST(LineDiff, ShowsThreeLinesOfContextUpToItsLimit) {
  EXPECT_EQ(joined(column(field(line_diff("a\n1\n2\n3\n4\n5\n6\n7\nb", "A\n1\n2\n3\n4\n5\n6\n7"),
                                "lines"),
                          "text"),
                   " "),
            "a A 1 2 3 ⋯ 5 6 7 b");
  const Document large = line_diff("x", std::string(100'000, '\n'));
  EXPECT_EQ(field(large, "lines").size(), kMaxDiffLines);
  EXPECT_TRUE(is_true(field(large, "truncated")));
}

}  // namespace
}  // namespace warpmark::index
