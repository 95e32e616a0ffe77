#include <onnxruntime_cxx_api.h>

#include <memory>

#include "contestants.hpp"

// Its fastest way: the buffers are bound once, so a call allocates no output.
Call call_with_onnxruntime(const std::string& onnx_file, Buffers& buffers) {
  static Ort::Env environment(ORT_LOGGING_LEVEL_WARNING, "latency");
  environment.DisableTelemetryEvents();
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1).SetInterOpNumThreads(1);
  const auto session = std::make_shared<Ort::Session>(environment, onnx_file.c_str(), options);
  const auto binding = std::make_shared<Ort::IoBinding>(*session);
  const Ort::MemoryInfo host = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const auto value_of = [&](Buffer& x) {
    return Ort::Value::CreateTensor(host, x.values.data(), x.values.size(), x.shape.data(), x.shape.size());
  };
  for (std::size_t i = 0; i < buffers.inputs.size(); ++i)
    binding->BindInput(("input_" + std::to_string(i)).c_str(), value_of(buffers.inputs[i]));
  for (std::size_t i = 0; i < buffers.outputs.size(); ++i)
    binding->BindOutput(("output_" + std::to_string(i)).c_str(), value_of(buffers.outputs[i]));
  return [session, binding, how = std::make_shared<Ort::RunOptions>()] { session->Run(*how, *binding); };
}
