# Run at build time by warpmark_embed().
set(entries "")
foreach(file IN LISTS files)
  file(RELATIVE_PATH name ${root} ${file})
  file(SIZE ${file} size)
  file(READ ${file} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND entries "      {\"${name}\", {\"${escaped}\", ${size}}},\n")
endforeach()
file(WRITE ${output} "#include \"core/embedded.hpp\"
namespace warpmark {
std::span<const EmbeddedFile> ${function}() {
  static constexpr EmbeddedFile kFiles[] = {
${entries}  };
  return kFiles;
}
}  // namespace warpmark
")
