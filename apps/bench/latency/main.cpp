// Times single calls of small models on one thread, and prints a Markdown table.

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <stdexcept>

#include "contestants.hpp"

namespace {

constexpr int rounds = 10;
constexpr int calls_per_round = 10'000;

void time_round(const Call& call, std::vector<double>& microseconds) {
  for (int i = 0; i < 100; ++i) call();
  for (int i = 0; i < calls_per_round; ++i) {
    const auto start = std::chrono::steady_clock::now();
    call();
    microseconds.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
  }
}

void require_same_output(const Call& one, const Call& other, const std::vector<float>& output) {
  one();
  const std::vector<float> first = output;
  other();
  if (!std::ranges::equal(first, output, [](float a, float b) { return std::abs(a - b) < 1e-5F; }))
    throw std::runtime_error("Kiln and ONNX Runtime give different outputs");
}

void print_row(const char* name, Model model) {
  Buffers buffers;
  const Call with_kiln = call_with_kiln(model, buffers, "model.onnx");
  const std::array calls{with_kiln, call_with_onnxruntime("model.onnx", buffers), call_with_torch(model, buffers)};
  require_same_output(calls[0], calls[1], buffers.outputs[0].values);
  std::array<std::vector<double>, 3> times;
  for (std::vector<double>& own : times) own.reserve(std::size_t{rounds} * calls_per_round);
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < calls.size(); ++i) time_round(calls[i], times[i]);
  }
  std::printf("| %s |", name);
  for (std::vector<double>& own : times) {
    std::ranges::sort(own);
    std::printf(" %.2f / %.1f / %.0f |", own[own.size() / 2], own[own.size() * 999 / 1000], own.back());
  }
  std::printf(" %.2f |\n", times[0][times[0].size() / 2] / times[1][times[1].size() / 2]);
}

}  // namespace

int main() {
  std::puts("| µs: median / 99.9% / worst | Kiln | ONNX Runtime | LibTorch | Kiln's median, of ONNX Runtime's |");
  std::puts("|---|---|---|---|---|");
  print_row("MLP 16-64-64-1", Model::mlp);
  print_row("LSTM of 32, one sample", Model::lstm);
  print_row("4 dilated convs of 16 channels, block of 64", Model::convs);
}
