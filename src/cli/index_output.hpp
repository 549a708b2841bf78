// What the subcommands that use the index share: two flags, and tables for the terminal.
#pragma once

#include <string>
#include <vector>

#include "cli/command.hpp"
#include "index/index.hpp"

namespace warpmark {

Flag index_flag();
Flag json_flag();
// Reading a missing index finds nothing, and creates no file.
index::Index open_index(const Flags& flags,
                        index::Index::IfMissing if_missing = index::Index::kTreatAsEmpty);

// Control characters become spaces, so that imported text cannot drive the terminal.
std::string printable(std::string_view text);

// Aligned, indented columns. A column that is empty in every row takes no room.
using TextRows = std::vector<std::vector<std::string>>;
std::string aligned(const TextRows& rows);
// A heading and its rows, or nothing if there are no rows.
std::string section(std::string_view heading, const TextRows& rows);

// For the shapes of index/views.hpp.
TextRows fact_rows(const Document& facts);
TextRows result_rows(const Document& rows, bool with_workload);

// One line of JSON with --json, or else `as_text(reply)`.
void print_reply(const Flags& flags, const Document& reply,
                 std::string (*as_text)(const Document&));

}  // namespace warpmark
