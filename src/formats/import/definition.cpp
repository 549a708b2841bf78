#include "formats/import/definition.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "formats/import/upstream.hpp"
#include "run/manifest/canonical.hpp"
#include "run/manifest/names.hpp"
#include "warpmark/error.hpp"

namespace warpmark::formats {
namespace {

void put_once(Document& object, const std::string& name, const Value& value) {
  if (!member(object, lowercased(name)).is_null()) {
    throw InputError(fmt::format("two axes are both named \"{:.80}\" once lowercased", name));
  }
  put(object, lowercased(name), value);
}

Document axes_of(const Document& definition) {
  Document axes = object_of({});
  for (const auto& [name, axis] : members_of(field(definition, "axes"))) {
    const std::string& type = required_text(axis, "type");
    if (type != "var" && type != "const" && type != "expr")
      throw InputError(fmt::format("unknown axis type \"{:.40}\"", type));
    put_once(axes, name,
             sparse_object(
                 {{"role", type == "var"     ? "variable"
                           : type == "const" ? "constant"
                                             : "derived"},
                  {"type", "integer"},
                  {"value", type == "const" ? field(axis, "value") : Document()},
                  {"expression",
                   type == "expr" ? Value(lowercased(text_at(axis, "expression"))) : nullptr}}));
  }
  return axes;
}

Document arguments_of(const Document& tensors) {
  Document arguments = array_of({});
  for (const auto& [name, tensor] : members_of(tensors)) {
    Document shape;
    for (const std::string& dimension : strings_of(field(tensor, "shape"))) {
      const bool is_number = dimension.find_first_not_of("0123456789") == std::string::npos;
      append(shape,
             is_number ? Value(number_in(dimension, "a dimension")) : Value(lowercased(dimension)));
    }
    const char* form = shape.is_null() ? "scalar" : "tensor";
    append(
        arguments,
        object_of(
            {{"name", lowercased(name)},
             {form, sparse_object({{"shape", std::move(shape)},
                                   {"dtype", manifest_dtype(required_text(tensor, "dtype"))}})}}));
  }
  return arguments;
}

std::string family_of(const Document& definition, const std::vector<std::string>& tags) {
  if (!text_at(definition, "op_type").empty()) return slug_of(text_at(definition, "op_type"));
  for (const std::string& tag : tags) {
    if (tag != "L1" && tag != "L2" && tag != "Quant" && tag != "FlashInfer-Bench" &&
        !tag.starts_with("model:"))
      return slug_of(tag);
  }
  return "other";
}

bool is_same_problem(const Manifest& a, const Manifest& b) {
  const std::string& first = text_at(a.document(), "metadata.labels.reference");
  const std::string& second = text_at(b.document(), "metadata.labels.reference");
  return first.empty() || second.empty() ? a.name() == b.name() : first == second;
}

}  // namespace

Manifest add_definition(Session& session, const Document& definition,
                        std::vector<std::string> tags) {
  warn_of_unknown_keys(session, "definition", definition,
                       "name op_type description tags axes inputs outputs reference constraints "
                       "custom_inputs_entrypoint hf_id id gpu_types workloads");
  for (std::string& tag : strings_of(field(definition, "tags"))) tags.push_back(std::move(tag));
  const std::string& name = required_text(definition, "name");
  const std::string& code = text_at(definition, "reference");
  Document metadata = metadata_of(name, name, text_at(definition, "description"));
  if (!code.empty()) put(metadata, "labels", object_of({{"reference", digest_of_bytes(code)}}));
  Document spec = sparse_object(
      {{"family", family_of(definition, tags)},
       {"axes", axes_of(definition)},
       {"inputs", arguments_of(field(definition, "inputs"))},
       {"outputs", arguments_of(field(definition, "outputs"))},
       {"semantics", object_of({{"mutation", "none"}, {"determinism", "unspecified"}})},
       {"reference", code.empty() ? Document() : object_of({{"language", "python"}})}});
  Manifest operation(ManifestKind::kOperation, metadata, spec);

  // Published catalogs hash only shapes and types, and we keep their digests. So a second problem
  // with the same shapes needs something more in its spec, or the two would be ranked as one.
  if (const auto holder = session.sink.find(ManifestKind::kOperation, operation.digest());
      holder && !is_same_problem(*holder, operation)) {
    if (code.empty()) {
      put(spec["semantics"], "expression", "As defined by " + first_characters(name, 200));
    } else {
      put(spec["reference"], "artifact", session.add_artifact("reference", "text/x-python", code));
    }
    operation = Manifest(ManifestKind::kOperation, std::move(metadata), std::move(spec));
  }
  for (std::string& tag : tags)
    tag = tag.starts_with("model:") ? "model:" + slug_of(tag.substr(6)) : slug_of(tag);
  session.add(operation, {.slug = operation.name(),
                          .tags = std::move(tags),
                          .aliases = {first_characters(name, 200)}});
  return operation;
}

Document workload_axes(const Document& workload) {
  Document axes = object_of({});
  for (const auto& [name, value] : members_of(required(workload, "axes"))) {
    if (!integer_of(value))
      throw InputError(fmt::format("axis \"{:.80}\" must be a whole number", name));
    put_once(axes, name, value);
  }
  return axes;
}

void warn_of_unknown_keys(Session& session, const char* what, const Document& object,
                          std::string_view known) {
  constexpr std::size_t kMaxWarnings = 20;
  const auto keys = split_at(known, ' ');
  for (const auto& [key, value] : members_of(object)) {
    if (std::find(keys.begin(), keys.end(), key) == keys.end() &&
        session.report.warnings.size() < kMaxWarnings) {
      session.report.warnings.insert(
          fmt::format("a {}'s key \"{:.80}\" is unknown, and was ignored", what, key));
    }
  }
}

}  // namespace warpmark::formats
