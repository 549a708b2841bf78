// The eight kinds of manifest, field by field.
#pragma once

#include "run/manifest/manifest.hpp"
#include "run/manifest/rule.hpp"

namespace warpmark {

const schema::Rule& schema_of(ManifestKind kind);

}  // namespace warpmark
