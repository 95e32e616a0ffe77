#pragma once

#include "models/models.hpp"

/// The demo models by name.
namespace kiln::cli {

enum class ModelKind : std::uint8_t { mlp, cnn, cnn3d, resnet18 };
constexpr auto names_of(ModelKind) { return names("mlp", "cnn", "cnn3d", "resnet18"); }

struct ModelSpec {
  ModelKind kind = ModelKind::cnn;
  models::ModelOptions options;
};

constexpr std::size_t spatial_axes_of(ModelKind kind) { return kind == ModelKind::cnn3d ? 3 : 2; }

/// The name of the last layer.
constexpr std::string_view head_of(ModelKind kind) {
  return kind == ModelKind::mlp || kind == ModelKind::cnn ? "fc2" : "fc";
}

template <std::size_t Rank>
using InputRank = std::integral_constant<std::size_t, Rank>;

/// Calls `work(model, InputRank<R>{})` with a new model on `B`.
template <Backend B, class Work>
decltype(auto) with_new_model(const ModelSpec& spec, const Work& work) {
  const Shape& sample = spec.options.sample;
  detail::require(sample.rank() == spatial_axes_of(spec.kind) + 1 && sample.numel() > 0, "{} takes samples {}, not {}",
                  spec.kind, spec.kind == ModelKind::cnn3d ? "[C, D, H, W]" : "[C, H, W]", sample);
  switch (spec.kind) {
    case ModelKind::mlp: return work(models::Mlp<B>::make(spec.options), InputRank<4>{});
    case ModelKind::cnn: return work(models::Cnn<B>::make(spec.options), InputRank<4>{});
    case ModelKind::cnn3d: return work(models::Cnn3d<B>::make(spec.options), InputRank<5>{});
    case ModelKind::resnet18: break;
  }
  return work(models::ResNet18<B>::make(spec.options), InputRank<4>{});
}

}  // namespace kiln::cli
