#pragma once

#include "kiln/graph/graph.hpp"
#include "kiln/pretrained/stored_model.hpp"

/// A stored model as a graph from "input" to "logits". The input is the preprocessed one, with an open batch size, and
/// a regression's output is in its targets' own units.
namespace kiln {

namespace pretrained {

/// Writes it as ONNX, with its card. Text has an open length, and no padding.
void export_onnx(StoredModel stored, const std::string& path);
/// Writes a program that came from `torch.export` with its present weights and its card.
void export_pt2(StoredModel stored, const std::string& path);
/// A graph whose other inputs are the weights, under the names that `save` gives them.
graph::Graph export_graph(StoredModel stored);
/// Writes a model that has a config to a new `folder`, with its weights quantized. Returns their path.
std::string export_quantized(BackendChoice backend, const StoredModel& stored, const std::string& folder,
                             nn::Quantization quantization = nn::Quantization::int8);

}  // namespace pretrained

namespace detail {
/// The ops that the model of `card` runs on a batch of one `sample`.
graph::Graph record_graph(const pretrained::ModelCard& card, const Shape& sample);
/// The parameters and buffers of the model of `card`, without building them.
NamedMetas tensors_of(const pretrained::ModelCard& card);
/// The most tokens that the model of `card` takes, without building its weights.
std::int64_t context_length_of(const pretrained::ModelCard& card);
}  // namespace detail
}  // namespace kiln
