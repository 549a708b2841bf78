#include "formats/run_csv.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "ops/operator.hpp"

namespace warpmark {
namespace {

// The names that FlashInfer 0.6.18 writes, each once.
constexpr const char* kFlashInferColumns =
    "routine median_time std_time tflops tb_per_sec backend resolved_backend s_qo s_kv "
    "head_dim_qk head_dim_vo head_dim_ckv head_dim_kpe causal q_dtype kv_dtype avg_actual_seq_len "
    "random_actual_seq_len is_var_seq cute_dsl_impl n group_size tile_size scale_major_mode "
    "mma_sm use_128x4_sf_layout use_nvfp4 bias num_tokens intermediate_size num_experts top_k "
    "n_group topk_group routed_scaling_factor local_expert_offset local_num_experts "
    "routing_method use_shuffled_weight weight_layout use_routing_bias "
    "use_routing_scales_on_input weight_dtype activation_type fp4_mode cold_l2_cache "
    "cutlass_variant quantized_input tp_size tp_rank ep_size ep_rank max_num_tokens ar_backend "
    "pattern layout_code local_bs op_name mode_name local_tp_size local_dp_size inter_tp_size "
    "inter_dp_size num_heads scale eps use_global_scale dit_mode ppf pph ppw alignment "
    "global_scale sf_layout do_shuffle sf_vec_size vocab_size top_p min_p temperature "
    "num_speculate_tokens filter_apply_order max_len num_rows max_seq_len seq_len head_dim "
    "rotary_dim no_rope_dim rope_theta rope_scale interleave kv_layout nheads dim dstate ngroups "
    "cache_steps state_dtype has_z dt_softplus num_q_heads num_k_heads num_v_heads head_size "
    "state_layout pool_mode update_state use_qk_l2norm kda_variant kda_variant_policy sm_count "
    "packed has_initial_state topk max_k_tiles total_q total_kv batch_size hidden_size "
    "input_dtype out_dtype quant_dtype m k num_qo_heads num_kv_heads page_size enable_pdl "
    "is_sf_swizzled_layout refcheck no_cuda_graph use_cupti allow_output_mismatch random_seed "
    "case_tag generate_repro_command repro_command ";

constexpr const char* kOwnColumns =
    "status message median_us median_low_us median_high_us busy_us host_us floor_us samples timer "
    "cache launch gpu driver sm_clock_mhz suite notes";

const std::vector<std::string>& columns() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all;
    std::istringstream words(fmt::format("{}{}", kFlashInferColumns, kOwnColumns));
    for (std::string name; words >> name;) all.push_back(name);
    for (const Operator& op : all_operators()) {
      for (const Axis& axis : op.axes) {
        if (std::ranges::count(all, axis.name) == 0) all.emplace_back(axis.name);
      }
    }
    return all;
  }();
  return names;
}

std::string python_bool(bool value) {
  return value ? "True" : "False";
}

// A spreadsheet would run a cell that starts like a formula.
std::string as_text(const std::string& text) {
  return text.find_first_of("=+-@\t\r") == 0 ? "'" + text : text;
}

std::string axis_cell(const std::string& name, const AxisValue& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return python_bool(*flag);
  const auto* word = std::get_if<std::string>(&value);
  if (word == nullptr) return axis_text(value);
  const bool torch_dtype = name.ends_with("dtype") && word->find("float") != std::string::npos;
  return torch_dtype ? "torch." + *word : as_text(*word);
}

std::string csv_cell(const std::string& cell) {
  if (cell.find_first_of(",\"\r\n") == std::string::npos) return cell;
  std::string text = "\"";
  for (const char letter : cell) text.append(letter == '"' ? 2 : 1, letter);
  return text + '"';
}

void add_timing(std::map<std::string, std::string>& cells, const Run& run) {
  const Timing& timing = *run.timing;
  const std::map<std::string, std::optional<double>> numbers{
      {"median_time", timing.median_us / 1e3},
      {"std_time", timing.deviation_us / 1e3},
      {"tflops", run.tflops()},
      {"tb_per_sec", run.tb_per_second()},
      {"median_us", timing.median_us},
      {"median_low_us", timing.median_low_us},
      {"median_high_us", timing.median_high_us},
      {"busy_us", timing.busy_us},
      {"host_us", timing.host_us},
      {"floor_us", run.floor_us},
      {"samples", timing.samples_us.size()},
      {"sm_clock_mhz", run.conditions.sm_clock_mhz}};
  for (const auto& [name, number] : numbers) {
    if (number) cells[name] = fmt::to_string(*number);
  }
}

}  // namespace

std::string csv_header() {
  return fmt::format("{}\n", fmt::join(columns(), ","));
}

std::string csv_row(const Run& run, const EchoedFlags& flags) {
  std::map<std::string, std::string> cells{
      {"routine", as_text(run.routine)},
      {"backend", as_text(run.backend)},
      {"resolved_backend", as_text(run.backend)},
      {"enable_pdl", python_bool(run.protocol.dependent_launch)},
      {"refcheck", "True"},
      {"no_cuda_graph", python_bool(run.protocol.launch != "graph")},
      {"use_cupti", python_bool(run.protocol.timer == "cupti")},
      {"allow_output_mismatch", python_bool(flags.allow_output_mismatch)},
      {"random_seed", std::to_string(run.seed)},
      {"case_tag", run.case_tag.empty() ? "None" : as_text(run.case_tag)},
      {"generate_repro_command", python_bool(flags.generate_repro_command)},
      {"repro_command", repeat_command(run)},
      {"status", std::string(status_name(run.status))},
      {"message", as_text(run.message)},
      {"timer", run.protocol.timer},
      {"cache", run.protocol.cache},
      {"launch", run.protocol.launch},
      {"gpu", as_text(run.environment.device)},
      {"driver", run.environment.driver},
      {"suite", as_text(run.suite)},
      {"notes", as_text(fmt::format("{}", fmt::join(run.notes, "; ")))}};
  for (const auto& [name, value] : run.axes.values()) cells.emplace(name, axis_cell(name, value));
  if (run.timing) add_timing(cells, run);

  std::vector<std::string> row;
  for (const std::string& name : columns()) row.push_back(csv_cell(cells[name]));
  return fmt::format("{}\n", fmt::join(row, ","));
}

}  // namespace warpmark
