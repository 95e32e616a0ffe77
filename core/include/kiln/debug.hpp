#pragma once

#include <map>

#include "kiln/nn/walk.hpp"

/// Tools that watch the ops of one thread for as long as they live. Of several, only the newest does, and none
/// while a graph is recorded.
namespace kiln::debug {

/// `torch.autograd.detect_anomaly`, for the forward pass too: the first op that gives a NaN throws, and the error names
/// it and its layer. It reads every tensor, so it is slow.
class DetectAnomaly : detail::Watcher {
 public:
  /// Layers are described by their options.
  DetectAnomaly() = default;
  /// The layers of `model` are also called by their names. Those of a copy, as from `inner` or `outer`, are not.
  template <class Model>
  explicit DetectAnomaly(const Model& model) {
    nn::walk(model, [&](const std::string& name, const nn::Layer auto& layer) {
      if (!name.empty()) names_[{&layer, layer.layer_name}] = name;
    });
  }

 private:
  void on_start(const detail::OpSite& site) const override;
  void on_operand(const detail::TensorProbe& x) const override;
  void on_result(const detail::OpSite& site, const detail::TensorProbe& x) const override;
  std::optional<std::string> name_of_layer(const void* address, std::string_view kind) const override;

  // A layer has the address of its first field, which may be a layer too.
  std::map<std::pair<const void*, std::string_view>, std::string> names_;
  mutable bool has_nan_operand_ = false;
  mutable bool has_infinite_operand_ = false;
  /// The last op that made an infinity of finite operands.
  mutable std::optional<detail::OpSite> infinite_;
};

/// What the calls of one op took together.
struct OpCost {
  std::string op;          ///< Such as "conv", or "conv backward".
  std::int64_t calls = 0;  ///< How often it ran.
  double seconds = 0;      ///< By the wall clock.
  std::int64_t bytes = 0;  ///< The size of its results. Views, such as slices, count as 0.
};

/// `torch.profiler.profile`: measures the time and the memory of each op. It waits for each result, so ops that a
/// backend would have fused or overlapped run one by one.
class Profiler : detail::Watcher {
 public:
  /// The ops so far, with the slowest first.
  std::vector<OpCost> costs() const;
  /// The same as a table.
  std::string table() const;

 private:
  void on_start(const detail::OpSite& site) const override;
  void on_operand(const detail::TensorProbe& x) const override;
  void on_result(const detail::OpSite& site, const detail::TensorProbe& x) const override;
  std::optional<std::string> name_of_layer(const void*, std::string_view) const override { return std::nullopt; }

  /// The seconds since the last call.
  double lap() const;

  mutable std::map<std::string, OpCost> costs_;
  mutable OpCost* running_ = nullptr;
  mutable double last_lap_ = 0;
};

}  // namespace kiln::debug
