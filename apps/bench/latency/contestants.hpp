#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

enum class Model : std::uint8_t { mlp, lstm, convs };

constexpr std::int64_t lstm_width = 32;
constexpr std::int64_t conv_channels = 16;
constexpr std::int64_t block = 64;
constexpr std::int64_t dilations[] = {1, 2, 4, 8};
/// The earlier samples that the convs, of 3 taps each, need before a block.
constexpr std::int64_t history = 2 * (1 + 2 + 4 + 8);

struct Buffer {
  std::vector<std::int64_t> shape;
  std::vector<float> values;
};

/// One call reads `inputs` and writes `outputs`. The LSTM's h and c are the second and third of each.
struct Buffers {
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
};

using Call = std::function<void()>;

/// It also fills in `buffers`, and exports the model to `onnx_file`.
Call call_with_kiln(Model model, Buffers& buffers, const std::string& onnx_file);
Call call_with_onnxruntime(const std::string& onnx_file, Buffers& buffers);
/// The same layers with other weights.
Call call_with_torch(Model model, Buffers& buffers);
