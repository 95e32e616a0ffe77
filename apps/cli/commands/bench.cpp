#include "cli/commands/commands.hpp"
#include "kiln/base/machine.hpp"
#include "kiln/tasks/benchmark.hpp"

namespace kiln::cli {
namespace {

struct Bench {
  ComputeFlags compute;
  std::vector<std::string> inputs;
  std::string mode = "train";
  tasks::BenchOptions options;

  void add_to(CLI::App& app) {
    add_model(app, options.model, "By default that of --weights, else cnn");
    CLI::Option* weights = add_weights(app, options.weights);
    app.add_option("--inputs", inputs, "A safetensors file with the inputs of an .onnx or .pt2 model")
        ->needs(weights)
        ->allow_extra_args(false);
    add_sizes(app, options.sizes);
    add_shape(app, options.shape, "N,C,H,W or N,C,D,H,W, or N,T for text");
    app.add_option("--mode", mode)->check(CLI::IsMember({"train", "infer"}));
    app.add_option("--seconds", options.seconds)->check(not_negative());
    compute.add_to(app);
  }

  void run() {
    options.trains = mode == "train";
    options.quantize = compute.quantize();
    const BackendChoice backend = compute.start(options.trains);
    if (!inputs.empty()) options.inputs = read_all(inputs);
    const tasks::Timing timing = tasks::benchmark(backend, options);
    if (!compute.json) {
      return say(detail::text("{} {} on {}, {}: {:.4g} ms a step, {:.0f} {}/s (the median of {})", timing.model,
                              timing.shape, backend.name(), mode, timing.median_ms, timing.units_a_second, timing.unit,
                              timing.steps));
    }
    say(Json::object({{"step_ms", timing.median_ms},
                      {"fastest_ms", timing.fastest_ms},
                      {"steps", timing.steps},
                      {timing.unit + "_per_second", timing.units_a_second},
                      {"model", timing.model},
                      {"mode", mode},
                      {"backend", backend.name()},
                      {"precision", to_json(compute.precision.value_or(Precision::f32))},
                      {"threads", compute.threads.value_or(default_thread_count())},
                      {"shape", to_json(timing.shape)}})
            .dump());
  }
};

}  // namespace

void define_bench(CLI::App& app) { define<Bench>(app); }

}  // namespace kiln::cli
