// An operation's axes: derived values, and the shapes that they give its tensors.
#pragma once

#include <string_view>

#include "run/manifest/document.hpp"

namespace warpmark {

// Throws InputError unless `expression` is well formed and names only members of `axes`.
void check_axis_expression(std::string_view expression, const Document& axes);

// `given` ({name: integer}) plus the operation's constants and whatever can be derived from both.
Document resolve_axes(const Document& operation_spec, const Document& given);

// A shape of integers and axis names as integers. Throws InputError for an axis with no value.
Document bind_shape(const Document& shape, const Document& axes);

// {name: {shape, dtype}} for the operation's input tensors at the given axes.
Document bind_inputs(const Document& operation_spec, const Document& given);

}  // namespace warpmark
