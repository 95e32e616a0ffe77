#pragma once

#include <memory>

#include "kiln/base/json.hpp"
#include "kiln/base/meta.hpp"

namespace kiln::onnx {
struct File;
}

/// The models that the program knows. A new one needs a row here and a line in CMakeLists.txt.
namespace kiln::cli {

enum class ModelKind : std::uint8_t {
  mlp,
  cnn,
  cnn3d,
  resnet18,
  resnet50,
  mobilenet_v2,
  vit,
  gpt,
  llama,
  bert,
  lstm,
  onnx
};
constexpr auto names_of(ModelKind) {
  return names("mlp", "cnn", "cnn3d", "resnet18", "resnet50", "mobilenet_v2", "vit", "gpt", "llama", "bert", "lstm",
               "onnx");
}

struct ModelFacts {
  ModelKind kind;
  /// 0 for a model of text.
  std::size_t spatial_axes = 2;
  /// The name of the last layer.
  std::string_view head = {};
  /// Whether trained weights serve samples of another size.
  bool takes_any_size = false;
  /// Whether a config gives its sizes, and not the data.
  bool has_config = false;
  /// The batch that `bench` times by default.
  std::array<std::int64_t, 5> usual_batch;

  constexpr bool reads_text() const { return spatial_axes == 0; }
};

inline constexpr auto catalogue = std::to_array<ModelFacts>({
    {.kind = ModelKind::mlp, .head = "fc2", .usual_batch = {32, 1, 28, 28}},
    {.kind = ModelKind::cnn, .head = "fc2", .usual_batch = {64, 1, 28, 28}},
    {.kind = ModelKind::cnn3d,
     .spatial_axes = 3,
     .head = "fc",
     .takes_any_size = true,
     .usual_batch = {8, 1, 32, 32, 32}},
    {.kind = ModelKind::resnet18, .head = "fc", .takes_any_size = true, .usual_batch = {8, 3, 224, 224}},
    {.kind = ModelKind::resnet50, .head = "fc", .takes_any_size = true, .usual_batch = {8, 3, 224, 224}},
    {.kind = ModelKind::mobilenet_v2, .head = "classifier.1", .takes_any_size = true, .usual_batch = {8, 3, 224, 224}},
    {.kind = ModelKind::vit, .head = "classifier", .has_config = true, .usual_batch = {4, 3, 224, 224}},
    {.kind = ModelKind::gpt, .spatial_axes = 0, .has_config = true, .usual_batch = {8, 128}},
    {.kind = ModelKind::llama, .spatial_axes = 0, .has_config = true, .usual_batch = {8, 128}},
    {.kind = ModelKind::bert, .spatial_axes = 0, .has_config = true, .usual_batch = {8, 128}},
    {.kind = ModelKind::lstm, .spatial_axes = 0, .has_config = true, .usual_batch = {16, 128}},
    {.kind = ModelKind::onnx, .takes_any_size = true, .usual_batch = {8, 3, 224, 224}},
});

constexpr const ModelFacts& facts_of(ModelKind kind) {
  for (const ModelFacts& facts : catalogue) {
    if (facts.kind == kind) return facts;
  }
  throw Error("a model is missing from the catalogue");
}

struct ModelSpec {
  ModelKind kind = ModelKind::cnn;
  Shape sample = {};
  std::int64_t outputs = 0;
  bool is_regression = false;
  /// These give a regression's output its units back.
  double output_scale = 1;
  double output_offset = 0;
  /// For a model that has one.
  Json config = {};
  /// For `ModelKind::onnx`.
  std::shared_ptr<const onnx::File> file = {};
};

}  // namespace kiln::cli
