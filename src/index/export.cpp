#include "index/export.hpp"

#include <zstd.h>

namespace warpmark::index {

void export_catalog(Index& index, Audience audience,
                    const std::function<void(std::string_view)>& write) {
  const std::unique_ptr<ZSTD_CCtx, std::size_t (*)(ZSTD_CCtx*)> packer(ZSTD_createCCtx(),
                                                                       ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(packer.get(), ZSTD_c_checksumFlag, 1);
  std::string block(ZSTD_CStreamOutSize(), '\0');
  const auto pack = [&](std::string_view text, ZSTD_EndDirective directive) {
    ZSTD_inBuffer input{text.data(), text.size(), 0};
    for (bool more = true; more;) {
      ZSTD_outBuffer output{block.data(), block.size(), 0};
      const std::size_t pending = ZSTD_compressStream2(packer.get(), &output, &input, directive);
      if (ZSTD_isError(pending) != 0) throw Error(ZSTD_getErrorName(pending));
      if (output.pos > 0) write({block.data(), output.pos});
      more = directive == ZSTD_e_end ? pending > 0 : input.pos < input.size;
    }
  };
  write_catalog(index, audience, [&](std::string_view line) { pack(line, ZSTD_e_continue); });
  pack({}, ZSTD_e_end);
}

}  // namespace warpmark::index
