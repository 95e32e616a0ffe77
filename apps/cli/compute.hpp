#pragma once

#include <CLI/CLI.hpp>

#include "cli/engine/engine.hpp"
#include "kiln/nn/module.hpp"

namespace kiln::cli {

enum class Precision : std::uint8_t { f32, bf16, f16, int8, int4 };
constexpr auto names_of(Precision) { return names("f32", "bf16", "f16", "int8", "int4"); }

/// The flags that every command has which computes.
struct ComputeFlags {
  /// By default the native backend on a CPU, where it was compiled in.
  std::optional<std::string> backend;
  std::string device = "cpu";
  std::optional<int> threads;
  /// By default f32, but weights that are stored as int8 or int4 stay so for inference.
  std::optional<Precision> precision;
  GpuFlags gpu;
  bool json = false;
  /// This process's number among those of its job on this machine.
  int local_rank = 0;

  void add_to(CLI::App& app);
  /// Chooses the backend and sets it up. Throws if it `needs_gradients` and the precision has none.
  BackendChoice start(bool needs_gradients = false) const;
  /// `nn::LoadOptions::quantize`.
  std::optional<nn::Quantization> quantize() const;
  bool rounds_weights() const { return precision == Precision::int8 || precision == Precision::int4; }
};

}  // namespace kiln::cli
