#include <ATen/ops/zeros_like.h>
#include <torch/library.h>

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

}  // namespace

TEST_CASE("a whole training step stays on its device", "[libtorch]") {
  // These have meta kernels only in Python.
  torch::Library missing(torch::Library::IMPL, "aten", c10::DispatchKey::Meta, __FILE__, __LINE__);
  for (const char* op :
       {"native_batch_norm", "native_batch_norm_backward", "max_pool3d_with_indices",
        "max_pool3d_with_indices_backward.grad_input", "convolution", "convolution_backward", "_fused_adam_"}) {
    missing.impl(op, torch::CppFunction::makeFromBoxedFunction<run_on_zeros>());
  }
  check_step_on_meta<4>(models::ResNet18<Training>::make({{3, 32, 32}, 5}), {2, 3, 32, 32});
  check_step_on_meta<5>(models::Cnn3d<Training>::make({{1, 8, 8, 8}, 5}), {2, 1, 8, 8, 8});
}

}  // namespace kiln::test
