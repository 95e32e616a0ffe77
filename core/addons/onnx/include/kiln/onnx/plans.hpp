#pragma once

#include <mutex>

#include "kiln/onnx/graph.hpp"

namespace kiln::detail::onnx {

/// A model's plans. They have its parameters folded in, so they are dropped when any of those is replaced.
class ModelPlans {
 public:
  using SameTensor = bool (*)(const AnyHandle&, const AnyHandle&);
  using Parameters = std::vector<std::pair<std::string, AnyHandle>>;

  ModelPlans() = default;
  /// A copy starts without plans, since its parameters go their own way.
  ModelPlans(const ModelPlans&) {}
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): it copies nothing.
  ModelPlans& operator=(const ModelPlans&) { return *this; }
  ~ModelPlans() = default;

  ///@{
  /// These run in the caller's `BackendScope`. Without a plan, `run` interprets the model and `plan` throws.
  AnyValues run(const kiln::onnx::Graph& graph, const Parameters& parameters, SameTensor is_same,
                const AnyValues& inputs) const;
  graph::Graph plan(const kiln::onnx::Graph& graph, const Parameters& parameters, SameTensor is_same,
                    const AnyValues& inputs) const;
  ///@}

 private:
  /// What the plans were made for.
  struct Basis {
    kiln::onnx::Graph graph;
    Device device;
    Parameters parameters;
    Plans plans;
  };

  Plans plans_for(const kiln::onnx::Graph& graph, Device device, const Parameters& parameters,
                  SameTensor is_same) const;

  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Basis> basis_;
};

}  // namespace kiln::detail::onnx
