#include <ATen/Context.h>
#include <ATen/ops/zeros_like.h>
#include <ATen/record_function.h>
#include <torch/library.h>
#undef CHECK  // LibTorch's logging has a macro of this name

#include "kiln/models.hpp"
#include "kiln/train.hpp"
#include "support.hpp"

// The meta device has no values, so any copy to the host on it throws.
namespace kiln::test {
namespace {

/// Works out the shapes of an op's results by running it on zeros on the CPU.
void run_on_zeros(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const auto on = [](const at::Tensor& x, at::Device device) {
    return x.defined() ? at::zeros_like(x, x.options().device(device)) : x;
  };
  const auto move_last = [&](std::size_t count, at::Device device) {
    for (c10::IValue& value : std::span(*stack).last(count)) {
      if (value.isTensor()) {
        value = on(value.toTensor(), device);
      } else if (value.isTensorList()) {
        std::vector<at::Tensor> list = value.toTensorVector();
        for (at::Tensor& x : list) x = on(x, device);
        value = list;
      }
    }
  };
  move_last(op.schema().arguments().size(), at::kCPU);
  op.callBoxed(stack);
  move_last(op.schema().returns().size(), at::kMeta);
}

template <std::size_t Rank>
void check_step_on_meta(auto model, const Sizes<Rank>& batch) {
  model = to(std::move(model), Device::meta());
  optim::Adam<Training> adam;
  const auto labels = Tensor<Training, 1, Int>::zeros({batch.shape[0]}, {.device = Device::meta()});
  const auto loss = cross_entropy(model.forward(Tensor<Training, Rank>::zeros(batch).to(Device::meta())), labels);
  adam.step(model, loss.backward());
  nn::walk(model, [](const std::string&, nn::Stored auto& field) { CHECK(field.get().device() == Device::meta()); });
  CHECK_THROWS_WITH(loss.item(), says("no values"));
  CHECK_THROWS_WITH(model.forward(Tensor<Training, Rank>::zeros(batch)),
                    says("the weight is on meta, but the input is on cpu"));
}

/// These have meta kernels only in Python.
torch::Library missing_meta_kernels() {
  torch::Library missing(torch::Library::IMPL, "aten", c10::DispatchKey::Meta, __FILE__, __LINE__);
  for (const char* op :
       {"native_batch_norm", "native_batch_norm_backward", "max_pool3d_with_indices",
        "max_pool3d_with_indices_backward.grad_input", "convolution", "convolution_backward", "_fused_adam_"}) {
    missing.impl(op, torch::CppFunction::makeFromBoxedFunction<run_on_zeros>());
  }
  return missing;
}

/// Counts the calls that Kiln makes to ATen, by name, without those that ATen makes itself or that only make a view.
class CallCounter {
 public:
  CallCounter() { calls.clear(); }
  ~CallCounter() { at::removeCallback(handle_); }

  static int total() {
    int sum = 0;
    for (const auto& [name, count] : calls) sum += count;
    return sum;
  }

  static inline std::map<std::string, int> calls;

 private:
  static std::unique_ptr<at::ObserverContext> enter(const at::RecordFunction& call) {
    static const std::set<std::string> views{"aten::as_strided", "aten::view",    "aten::reshape",      "aten::permute",
                                             "aten::expand",     "aten::flatten", "aten::transpose",    "aten::t",
                                             "aten::to",         "aten::empty",   "aten::empty_strided"};
    if (depth_++ == 0 && !views.contains(call.name())) ++calls[call.name()];
    return nullptr;
  }

  static inline int depth_ = 0;
  at::CallbackHandle handle_ = at::addThreadLocalCallback(
      at::RecordFunctionCallback(enter, [](const at::RecordFunction&, at::ObserverContext*) { --depth_; }));
};

}  // namespace

// On a GPU, each call launches at least one kernel.
TEST_CASE("a step of ResNet-18 makes few calls to ATen, and its optimizer hardly any", "[libtorch]") {
  const torch::Library kernels = missing_meta_kernels();
  auto model = to(models::ResNet18<Training>::make({{3, 32, 32}, 5}), Device::meta());
  const auto images = Tensor<Training, 4>::zeros({2, 3, 32, 32}).to(Device::meta());
  const auto labels = Tensor<Training, 1, Int>::zeros({2}, {.device = Device::meta()});
  const auto check = [&](auto optimizer) {
    optimizer.step(model, cross_entropy(model.forward(images), labels).backward());
    const CallCounter counter;
    const auto gradients = cross_entropy(model.forward(images), labels).backward();
    const int in_passes = counter.total();
    optimizer.step(model, gradients);
    CAPTURE(counter.calls);
    CHECK(counter.calls.at("aten::nll_loss_backward") == 1);
    CHECK(in_passes <= 350);
    CHECK(counter.total() - in_passes <= 3);
  };
  check(optim::Adam<Training>());
  check(optim::SGD<Training>({.momentum = 0.9, .weight_decay = 1e-4}));
}

TEST_CASE("between reads of its losses, a trainer reads nothing to the host", "[libtorch]") {
  const data::ArrayDataset examples(Tensor<Base, 4>::randn({20, 1, 8, 8}).data(),
                                    TensorData::full({20}, 1, DType::i64));
  const auto first = models::Cnn<Training>::make({{1, 8, 8}, 3});
  const auto train = [&](std::int64_t interval) {
    auto model = nn::clone(first);
    optim::Adam<Training> adam;
    const CallCounter counter;
    std::vector<int> reads;
    std::vector<double> losses;
    const auto objective = [&](const auto& net, const data::Example& batch) {
      reads.push_back(counter.calls["kiln::read"] + counter.calls["aten::item"]);
      return train::Classification<4>()(net, batch);
    };
    const LocalSeed same(1);
    train::Trainer(model, adam, objective,
                   {.epochs = 1,
                    .prints_progress = false,
                    .on_step = [&](const train::StepReport& report) { losses.push_back(report.step_loss); },
                    .loss_read_interval = interval})
        .fit(data::Loader(examples, {.batch_size = 4}));
    return std::pair(reads, losses);
  };
  const auto [each_step, expected] = train(1);
  const auto [seldom, losses] = train(4);
  CHECK(each_step == std::vector{0, 1, 2, 3, 4});
  CHECK(seldom == std::vector{0, 0, 0, 0, 4});
  CHECK(losses == expected);
}

TEST_CASE("CudaOptions reach ATen", "[libtorch]") {
  const at::Context& context = at::globalContext();
  LibTorch::set_cuda_options({.cudnn_benchmark = true, .tf32 = true});
  CHECK((context.benchmarkCuDNN() && context.allowTF32CuBLAS() && !context.deterministicAlgorithms()));
  LibTorch::set_cuda_options({.deterministic = true, .tf32 = false});
  CHECK((context.deterministicCuDNN() && context.deterministicAlgorithms() && !context.allowTF32CuDNN()));
  LibTorch::set_cuda_options({});
  CHECK((context.allowTF32CuDNN() && !context.allowTF32CuBLAS() && !context.deterministicAlgorithms()));
}

TEST_CASE("a whole training step stays on its device", "[libtorch]") {
  const torch::Library kernels = missing_meta_kernels();
  check_step_on_meta<4>(models::ResNet18<Training>::make({{3, 32, 32}, 5}), {2, 3, 32, 32});
  check_step_on_meta<5>(models::Cnn3d<Training>::make({{1, 8, 8, 8}, 5}), {2, 1, 8, 8, 8});
}

}  // namespace kiln::test
