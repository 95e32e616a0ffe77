#include "cli/compute.hpp"

#include "cli/flags.hpp"
#include "kiln/base/machine.hpp"
#include "kiln/base/module_file.hpp"

namespace kiln::cli {
namespace {

/// Those that were built, by their names.
std::map<std::string, const Engine* (*)()> engines() {
  std::map<std::string, const Engine* (*)()> all;
#ifdef KILN_LINKS_CPU
  all["cpu"] = kiln_cpu_engine;
#endif
#ifdef KILN_LIBTORCH_MODULE
  all["libtorch"] = [] {
    void* entry = detail::module_symbol(KILN_LIBTORCH_MODULE, "kiln_libtorch_engine", "the libtorch backend");
    return reinterpret_cast<decltype(&kiln_libtorch_engine)>(entry)();
  };
#endif
  return all;
}

std::string why_no_device(const std::string& text) {
  try {
    return Device::parse(text) == Device::meta() ? "the meta device computes nothing" : "";
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

void ComputeFlags::add_to(CLI::App& app) {
  std::vector<std::string> backends;
  for (const auto& [name, load] : engines()) backends.push_back(name);
  app.add_option("--backend", backend, "By default cpu, or libtorch for a GPU")->check(CLI::IsMember(backends));
  app.add_option("--device", device, "cpu, cuda or cuda:N")->check(CLI::Validator(why_no_device, ""));
  app.add_option("--threads", threads, "By default OMP_NUM_THREADS, or all cores")->check(count_up_to(1024));
  add_enum(
      app, "--precision", precision,
      "Of products and convs; by default f32. int8 and int4 are for inference, and for the frozen weights of LoRA");
  app.add_flag("--cudnn-benchmark", gpu.cudnn_benchmark, "On a GPU, find the fastest algorithm for each conv");
  app.add_flag("--deterministic", gpu.deterministic, "On a GPU, give the same bits in each run, as a CPU does");
  add_choice(
      app, "--tf32", {"on", "off"}, [this](const std::string& word) { gpu.tf32 = word == "on"; },
      "On a GPU, round f32 operands to TF32; by default only those of convs and LSTMs");
  app.add_flag("--json", json, "End with the result as JSON");
}

BackendChoice ComputeFlags::start(bool needs_gradients) const {
  if (rounds_weights() && needs_gradients)
    throw UsageError(detail::text(
        "--precision {} is for inference, and has no gradients; train in f32 or bf16, or with --lora", *precision));
  Device chosen = Device::parse(device);
  const auto built = engines();
  const std::string usual = chosen == Device::cpu() ? "cpu" : "libtorch";
  const std::string name = backend.value_or(built.contains(usual) ? usual : built.begin()->first);
  const Engine& engine = *built.at(name)();
  // A scheduler may show each rank only its own GPU, as number 0.
  if (device == "cuda") chosen.index = local_rank % std::max(1, engine.gpu_count());
  const DType products = precision && !rounds_weights() ? parse_enum<DType>(to_string(*precision)) : DType::f32;
  const BackendChoice started = engine.start(chosen, threads.value_or(default_thread_count()), products, gpu);
  if (rounds_weights() && name != "cpu")
    warn("only --backend cpu has integer kernels; here the weights are rounded, but save no time or memory");
  return started;
}

std::optional<nn::Quantization> ComputeFlags::quantize() const {
  if (!precision) return std::nullopt;
  return rounds_weights() ? parse_enum<nn::Quantization::Kind>(to_string(*precision)) : nn::Quantization::none;
}

}  // namespace kiln::cli
