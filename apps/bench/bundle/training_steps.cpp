// Kiln's side of the bundle's report. Usage: training_steps JOB.json, which report.py writes. It prints JSON.

#include <fmt/format.h>

#include <chrono>
#include <cstring>

#include "kiln/any_backend.hpp"
#include "kiln/autocast.hpp"
#include "kiln/autodiff.hpp"
#include "kiln/kiln.hpp"
#include "kiln/libtorch.hpp"
#include "kiln/models/gpt2.hpp"
#include "kiln/models/llama.hpp"
#include "kiln/models/lstm.hpp"
#include "kiln/models/resnet.hpp"

namespace kiln::bundle {

using Training = Autodiff<AnyBackend>;

struct Job {
  static constexpr std::string_view type_name = "Job";
  std::string model;
  /// As the text of JSON.
  std::string config;
  std::string device;
  DType precision = DType::f32;
  /// Of the input. The files hold bare values: the input, the labels, and all parameters one after the other.
  Shape shape;
  std::string input_file;
  std::string labels_file;
  std::string weights_file;
  /// If there are any, it takes these steps of SGD without TF32, and writes the weights back. Otherwise it times Adam.
  std::int64_t exact_steps = 0;
  double lr = 0;
  double seconds = 0;
};

TensorData read_values(const std::string& path, DType dtype) {
  const std::string bytes = io::read_file(path);
  TensorData values = TensorData::allocate({static_cast<std::int64_t>(bytes.size() / size_of(dtype))}, dtype);
  std::memcpy(values.mutable_bytes().data(), bytes.data(), values.bytes().size());
  return values;
}

void load_parameters(auto& model, const std::string& path) {
  const auto all = Tensor<Training, 1>::from(read_values(path, DType::f32));
  std::int64_t next = 0;
  nn::walk(model, [&]<std::size_t Rank>(const std::string&, nn::Parameter<Training, Rank>& weight) {
    const std::int64_t first = std::exchange(next, next + weight.numel());
    weight = Tensor<Training, Rank>::from(slice(all, 0, first, next).data().reshape(weight.shape()));
  });
  detail::require(next == all.numel(), "{} has {} values, but the model has {}", path, all.numel(), next);
}

void save_parameters(auto& model, const std::string& path) {
  std::string bytes;
  nn::walk(model, [&]<std::size_t Rank>(const std::string&, nn::Parameter<Training, Rank>& weight) {
    const TensorData values = weight.data();
    bytes.append(reinterpret_cast<const char*>(values.bytes().data()), values.bytes().size());
  });
  io::write_file(path, bytes);
}

double median_ms(const std::function<void()>& step, double seconds) {
  step();
  step();
  std::vector<double> times;
  for (double total = 0; total < seconds * 1e3 || times.size() < 3; total += times.back()) {
    const auto start = std::chrono::steady_clock::now();
    step();
    times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// As PyTorch's does, a step takes its batch from the host and reads the loss.
template <class Input>
Json train(auto model, const Job& job) {
  load_parameters(model, job.weights_file);
  const bool reads_tokens = job.shape.rank() == 2;
  const TensorData input = read_values(job.input_file, reads_tokens ? DType::i64 : DType::f32).reshape(job.shape);
  const TensorData labels = read_values(job.labels_file, DType::i64);
  const auto step = [&](auto& optimizer) {
    const auto logits = model.forward(Input::from(input));
    const auto loss = cross_entropy(reshape(logits, {-1, logits.size(-1)}), Tensor<Training, 1, Int>::from(labels));
    optimizer.step(model, loss.backward());
    loss.item();
  };
  if (job.exact_steps == 0) {
    optim::Adam<Training> adam;
    return Json::object({{"step_ms", median_ms([&] { step(adam); }, job.seconds)}});
  }
  LibTorch::set_cuda_options({.tf32 = false});
  optim::SGD<Training> sgd{{.lr = job.lr, .momentum = 0.9}};
  for (std::int64_t i = 0; i < job.exact_steps; ++i) step(sgd);
  save_parameters(model, job.weights_file);
  return Json::object({});
}

template <class Model>
Json train_on_tokens(const Job& job) {
  return train<Tensor<Training, 2, Int>>(Model::make(from_json<typename Model::Config>(Json::parse(job.config))), job);
}

Json run(const Job& job) {
  set_default_device(Device::parse(job.device));
  Autocast<LibTorch>::set_dtype(job.precision);
  const BackendScope scope(BackendChoice::of<Autocast<LibTorch>>());
  if (job.model == "gpt") return train_on_tokens<models::Gpt2<Training>>(job);
  if (job.model == "llama") return train_on_tokens<models::Llama<Training>>(job);
  if (job.model == "lstm") return train_on_tokens<models::Lstm<Training>>(job);
  detail::require(job.model == "resnet50", "there is no model '{}'", job.model);
  const models::ModelOptions options{job.shape.from(1), Json::parse(job.config).at("classes").integer()};
  return train<Tensor<Training, 4>>(models::ResNet50<Training>::make(options), job);
}

}  // namespace kiln::bundle

int main(int count, char** words) try {
  kiln::detail::require(count == 2, "usage: training_steps JOB.json");
  const auto job = kiln::from_json<kiln::bundle::Job>(kiln::Json::parse(kiln::io::read_file(words[1])));
  fmt::print("{}\n", kiln::bundle::run(job).dump());
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
