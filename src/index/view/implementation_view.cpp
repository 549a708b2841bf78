#include <algorithm>
#include <array>

#include "index/policy/deployability.hpp"
#include "index/policy/ranking.hpp"
#include "index/policy/techniques.hpp"
#include "index/view/line_diff.hpp"
#include "index/view/lookup.hpp"
#include "index/view/rows.hpp"
#include "index/views.hpp"

namespace warpmark::index {
namespace {

constexpr std::string_view kImplementationSql = R"(
  SELECT i.id AS "implementation.id", i.slug AS "implementation.slug",
    i.name AS "implementation.name", i.digest AS "implementation.digest",
    i.revision AS "implementation.revision",
    i.manifest ->> '$.metadata.description' AS "implementation.description",
    NULL AS "implementation.supersededById", p.name AS "project.name", p.slug AS "project.slug",
    p.url AS "project.repositoryUrl", {operation}, i.manifest AS "manifest:json"
  FROM implementations i JOIN projects p ON p.key = i.project
    JOIN operations o ON o.key = i.operation WHERE i.key = ?)";

Document list_at(const Document& document, std::string_view path) {
  return field(document, path).is_null() ? array_of({}) : field(document, path);
}

Document usage_of(const Document& spec, const Deployability& use, bool mirrored) {
  const char* verdict = use.source_available ? "source_available" : "submission_only";
  if (mirrored) verdict = "vendorable";
  if (use.install_command) verdict = "installable";
  const auto& variants = items_of(field(spec, "buildVariants"));
  Document requirements = array_of({});
  if (!variants.empty()) {
    for (const auto& [name, version] : members_of(field(variants[0], "requirements")))
      add_fact(requirements, name, version);
  }
  const Document install = object_of(
      {{"kind", use.install_kind}, {"command", use.install_command}, {"pinned", use.pinned}});
  return object_of({{"verdict", verdict},
                    {"install", use.install_kind ? Value(install) : nullptr},
                    {"deployable", use.obstacles.empty()},
                    {"obstacles", use.obstacles},
                    {"policyVersion", kDeployabilityPolicy},
                    {"invocationExample", nullptr},
                    {"requirements", std::move(requirements)}});
}

Document trust_of(Index& index, std::int64_t key) {
  constexpr std::array kSummaries = {
      "Figures as their source reported them, without raw samples or without source code",
      "Source and raw samples are available, so anyone can repeat the measurement",
      "This index ran it again and got the same result",
      "Reruns on two or more machines got the same result"};
  const auto level =
      index.integer("SELECT max(trust) FROM runs WHERE implementation = ? AND eligible", {key});
  return object_of({{"evidence", level ? Value(name_of(static_cast<Evidence>(*level))) : nullptr},
                    {"summary", level ? kSummaries.at(*level) : "No ranked run"}});
}

Document limitations_of(const Document& view, const Deployability& use) {
  Document limitations = array_of({});
  if (!use.source_available) append(limitations, "Its source is not public");
  if (!use.install_kind) append(limitations, "It has no install recipe");
  if (use.install_kind && !use.pinned)
    append(limitations, "Its install command does not pin a version");
  if (!use.license)
    append(limitations, "Its licence is unknown, so you may have no right to use it");
  if (field(view, "bestResults").empty())
    append(limitations, "This index holds no ranked run of it");
  return limitations;
}

// Against the same project's previous stored revision for the operation.
Document diff_of(Index& index, std::int64_t key, const std::string& content) {
  const Document previous = index.first(R"(
    WITH revisions AS (
      SELECT i.key, i.slug, i.name, i.source_digest,
        coalesce((SELECT min(observed_at) FROM runs
          WHERE implementation = i.key), i.listed_at) AS at
      FROM implementations this JOIN implementations i USING (project, operation)
        WHERE this.key = ?1)
    SELECT slug, name, digest FROM revisions JOIN artifacts ON digest = source_digest AND is_stored
    WHERE (at, revisions.key) < (SELECT at, key FROM revisions WHERE key = ?1)
    ORDER BY at DESC, revisions.key DESC LIMIT 1)",
                                        {key});
  if (previous.is_null()) return nullptr;
  Document diff =
      line_diff(artifact_content(index, text_at(previous, "digest")).value_or(""), content);
  put(diff, {{"previousSlug", field(previous, "slug")}, {"previousName", field(previous, "name")}});
  return diff;
}

Document source_code_of(Index& index, std::int64_t key, const Document& manifest,
                        const Document& origin, bool include_source) {
  const Document file = index.first(
      "SELECT media_type, license, uri, content FROM artifacts WHERE digest = ? AND is_stored",
      {source_file_digest(manifest)});
  if (file.is_null()) return nullptr;
  const std::string& content = text_at(file, "content");
  const Document& credit = field(origin, "attribution");
  // A licence reference means nothing to a reader, so the source's name for its terms stands in.
  const bool named_by_source =
      text_at(file, "license").starts_with("LicenseRef-") && !field(origin, "license").is_null();
  Document code = object_of(
      {{"fileName",
        field(manifest, field(manifest, "spec.source").is_null() ? "spec.callable.path"
                                                                 : "spec.source.fileName")},
       {"language", name_of(language_of_media_type(text_at(file, "media_type")))},
       {"lineCount", std::count(content.begin(), content.end(), '\n') + 1},
       {"license", field(named_by_source ? origin : file, "license")},
       {"attribution", credit.is_null()
                           ? Document()
                           : object_of({{"text", credit}, {"url", field(origin, "url")}})}});
  if (include_source) put(code, {{"content", content}, {"diff", diff_of(index, key, content)}});
  return code;
}

}  // namespace

Document implementation_view(Index& index, std::string_view implementation, bool include_source) {
  static const std::string kSql = with_columns(kImplementationSql);
  static const std::string kOriginSql = with_columns(
      R"(
    SELECT {source} FROM sources src
    WHERE key = (SELECT source FROM runs WHERE implementation = ?1) OR slug = ?2)");
  const Transaction snapshot(index, Transaction::kRead);
  const std::int64_t key = implementation_key(index, implementation);
  Document view = index.first(kSql, {key});
  const Document manifest = field(view, "manifest");
  const Document& spec = field(manifest, "spec");
  const Document& revision = field(spec, "projectRevision");
  const Deployability use = assess_deployability(manifest);
  const Document origin = index.first(kOriginSql, {key, field(manifest, "metadata.labels.source")});
  Document code = source_code_of(index, key, manifest, origin, include_source);

  Document url = field(revision, "repository");
  if (const auto& references = items_of(field(manifest, "metadata.sourceRefs"));
      !references.empty()) {
    url = field(references[0], "url");
  }
  Document authors = array_of({});
  for (const Document& author : items_of(field(manifest, "metadata.authors"))) {
    append(authors, text_at(author, field(author, "name").is_null() ? "github" : "name"));
  }
  put(view,
      {{"usage", usage_of(spec, use, !code.is_null())},
       {"interface", object_of({{"language", field(spec, "callable.language")},
                                {"framework", field(spec, "callable.interface")},
                                {"symbol", field(spec, "callable.symbol")},
                                {"sourcePath", field(spec, "callable.path")}})},
       {"support", object_of({{"hardware", list_at(spec, "support.productsTested")},
                              {"measuredOn", index.texts(R"(
                                SELECT DISTINCT product FROM runs r JOIN cohorts c ON c.key = cohort
                                  JOIN environments e ON e.key = environment
                                WHERE implementation = ? AND eligible ORDER BY product)",
                                                         {key})},
                              {"architectures", field(spec, "support.hardwareArchitectures")},
                              {"dtypes", field(spec, "support.dtypes")},
                              {"layouts", list_at(spec, "support.layouts")},
                              {"axes", list_at(spec, "support.axes")}})},
       {"source", object_of({{"available", use.source_available},
                             {"url", std::move(url)},
                             {"commit", field(revision, "commit")},
                             {"treeDigest", field(revision, "treeDigest")}})},
       {"license", object_of({{"declared", field(spec, "licensing.declared")},
                              {"concluded", use.license},
                              {"evidencePath", field(spec, "licensing.evidence.path")}})},
       {"trust", trust_of(index, key)},
       {"standing", index.first(R"(
         SELECT count(DISTINCT iif(rank = 1, s.cohort, NULL)) AS records, count(*) AS measurements
         FROM runs r JOIN standings s ON s.run = r.key WHERE implementation = ?)",
                                {key})},
       {"bestResults",
        select_rows(index,
                    "WHERE r.implementation = ? AND r.eligible ORDER BY c.unit, r.value LIMIT ?",
                    {key, kMaxRows})},
       {"provenance",
        object_of(
            {{"source", origin},
             {"authors", std::move(authors)},
             {"importedAt",
              index.texts("SELECT listed_at FROM implementations WHERE key = ?", {key}).at(0)}})},
       {"techniques",
        index.all(
            "SELECT trait, value, line, evidence FROM techniques WHERE artifact = ? ORDER BY trait",
            {source_file_digest(manifest)})},
       {"illustrative", is_illustrative(manifest)}});
  put(view, {{"limitations", limitations_of(view, use)}, {"sourceCode", std::move(code)}});
  return view;
}

}  // namespace warpmark::index
