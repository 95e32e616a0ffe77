#include <algorithm>
#include <chrono>

#include "cli/commands.hpp"
#include "kiln/base/machine.hpp"

namespace kiln::cli {
namespace {

constexpr std::int64_t bench_classes = 10;
constexpr int warm_up_steps = 2;
constexpr std::size_t fewest_steps = 3;

Shape usual_shape(ModelKind model) {
  const ModelFacts& facts = facts_of(model);
  return Dims(std::span(facts.usual_batch).first(facts.spatial_axes + 2));
}

}  // namespace

int run_command(const BenchFlags& flags) {
  const Engine& engine = flags.compute.start();
  const auto model = parse_enum<ModelKind>(flags.model);
  const Shape shape = flags.shape.empty() ? usual_shape(model) : Shape(Dims(flags.shape));
  const auto classifier = engine.make_classifier({model, shape.from(1), bench_classes}, {});
  const data::Example batch{
      op::Random{.distribution = Distribution::normal, .shape = shape}.generate(),
      op::Random{Distribution::integers, 0, bench_classes, 1, shape.before(1), DType::i64}.generate()};
  // Reading the result, as each step does, also waits for the device.
  const std::function<void()> step = classifier->bench_step(batch, flags.mode == "train");
  for (int i = 0; i < warm_up_steps; ++i) step();

  std::vector<double> times;
  for (double total = 0; total < flags.seconds * 1e3 || times.size() < fewest_steps; total += times.back()) {
    const auto start = std::chrono::steady_clock::now();
    step();
    times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(times);
  const double median = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
  const double rate = static_cast<double>(shape[0]) * 1e3 / median;
  if (flags.compute.json) {
    say(Json::object({{"step_ms", median},
                      {"fastest_ms", times.front()},
                      {"steps", times.size()},
                      {"images_per_second", rate},
                      {"model", flags.model},
                      {"mode", flags.mode},
                      {"backend", engine.name},
                      {"threads", flags.compute.threads.value_or(default_thread_count())},
                      {"shape", to_json(shape)}})
            .dump());
  } else {
    say(detail::text("{} {} on {}, {}: {:.4g} ms a step, {:.0f} images/s (the median of {})", model, shape, engine.name,
                     flags.mode, median, rate, times.size()));
  }
  return 0;
}

}  // namespace kiln::cli
