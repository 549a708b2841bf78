#include "index/request_body.hpp"
#include "index/search/query.hpp"
#include "index/search/search.hpp"
#include "run/manifest/names.hpp"

namespace warpmark::index {
namespace {

struct RequestSchema : schema::Rules {
  const schema::Rule* word = matching(R"([^"\x00]*)", "text without double quotes", 200);
  const schema::Rule* request = record(
      {{"query?", text(kMaxQueryBytes)},
       {"operation?",
        record({{"family?", word},
                {"name?", word},
                {"axes?", map(matching("[A-Za-z][A-Za-z0-9_]*", "an axis name"), integer())}})},
       {"environment?", record({{"hardwareProduct?", word}, {"dtype?", word}})},
       {"policy?", record({{"minimumTrust?", one_of("reported|reproducible|verified|replicated")},
                           {"license?", word},
                           {"sourceRequired?", boolean()},
                           {"installableRequired?", boolean()}})}});
};

}  // namespace

std::string query_of_request(const Document& request) {
  static const RequestSchema kSchema;
  const Document body = checked_body(*kSchema.request, request);
  std::vector<std::string> tokens;
  for (const auto& [key, path] : {std::pair("op", "operation.name"),
                                  {"family", "operation.family"},
                                  {"gpu", "environment.hardwareProduct"},
                                  {"dtype", "environment.dtype"},
                                  {"trust", "policy.minimumTrust"},
                                  {"license", "policy.license"}}) {
    if (!text_at(body, path).empty()) tokens.push_back(key + (":\"" + text_at(body, path) + "\""));
  }
  for (const auto& [axis, value] : members_of(field(body, "operation.axes")))
    tokens.push_back(axis + "=" + to_json_text(value));
  if (is_true(field(body, "policy.sourceRequired"))) tokens.emplace_back("source:true");
  if (is_true(field(body, "policy.installableRequired"))) tokens.emplace_back("installable:true");
  // Last, so that an open quote in it swallows nothing.
  if (!text_at(body, "query").empty()) tokens.push_back(text_at(body, "query"));
  return joined(tokens, " ");
}

}  // namespace warpmark::index
