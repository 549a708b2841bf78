#include "formats/import/sources.hpp"

#include "run/manifest/document.hpp"

namespace warpmark::formats {

Document describe_source(std::string_view slug) {
  const auto row = [&](const char* kind, std::string_view name,
                       std::initializer_list<Member> policy) {
    return object_of({{"slug", slug},
                      {"kind", kind},
                      {"name", name},
                      {"policy", unless_empty(object_of(policy))}});
  };
  if (slug == kSolSource) {
    return row("leaderboard", "NVIDIA SOL-ExecBench",
               {{"url", "https://research.nvidia.com/benchmarks/sol-execbench"},
                {"attribution", "NVIDIA SOL-ExecBench"}});
  }
  if (slug == kFlashInferBenchSource) {
    return row("benchmark", "FlashInfer-Bench",
               {{"url", "https://github.com/flashinfer-ai/flashinfer-bench"},
                {"attribution", "FlashInfer-Bench"}});
  }
  if (slug == kKernelBotSource) {
    return row("leaderboard", "GPU MODE KernelBot",
               {{"url", "https://huggingface.co/datasets/GPUMODE/kernelbot-data"},
                {"license", "June 9 Researcher Reciprocity License v1.0"},
                {"attribution", "GPU Mode and the KernelBot dataset"}});
  }
  if (slug == kFlashInferCsvSource) return row("benchmark", "FlashInfer benchmark CSV", {});
  if (slug == kSolTraceSource) return row("benchmark", "SOL-ExecBench traces", {});
  if (slug == kBenchLinesSource) return row("file", "Imported warpmark results", {});
  return row("file", slug == "manifests" ? "Imported manifests" : slug, {});
}

}  // namespace warpmark::formats
