#include "kiln/onnx.hpp"

#include "calls.hpp"
#include "kiln/realtime.hpp"
#include "support.hpp"

namespace kiln::test {

TEST_CASE("a model from an ONNX file runs in real time", "[realtime]") {
  const Scratch scratch;
  const nn::Conv1d<Cpu> conv{{.in_channels = 2, .out_channels = 3, .kernel_size = 3}};
  onnx::export_model<3>(conv, scratch / "conv.onnx", {-1, 2, -1});
  const auto x = Tensor<Cpu, 3>::randn({1, 2, 6});
  const auto call = [](const auto& model, const auto& given) { return model.template forward<3>(given); };
  RealtimePlan plan = prepare_realtime(onnx::Model<Cpu>::load(scratch / "conv.onnx"), call, zeros_like(x));

  const Floats input = x.to_vector();
  Floats output(12);
  const Calls calls = count_calls([&] { plan.run({input}, {output}); });
  CHECK(calls.allocations + calls.locks + calls.system_calls == 0);
  plan.run({input}, {output});
  CHECK(error_of(TensorData::from(output, {1, 3, 4}), conv.forward(x).data()) < 1e-5);
}

}  // namespace kiln::test
