#pragma once

#include "kiln/pretrained/any_model.hpp"

/// An encoder of text that came as an ONNX file or a program, with the inputs and outputs that transformers gives it.
namespace kiln::detail {

/// Whether all of its inputs can be made from a batch of tokens.
bool takes_tokens(const pretrained::ExportedModel::Facts& facts);
/// `config` is its config.json, or null.
models::Head text_head_of(const pretrained::ExportedModel::Facts& facts, const Json& config);
/// Whether several texts may share a batch, for which it needs a mask and an open batch size.
bool takes_padded_batches(const pretrained::ExportedModel::Facts& facts);
/// What Kiln's own model with that head would give for a `batch` of `text::pad_pairs`.
Value<Dynamic> output_for_tokens(const pretrained::AnyModel& model, const TensorData& batch);

}  // namespace kiln::detail
