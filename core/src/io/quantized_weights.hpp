#pragma once

#include "kiln/io/weights.hpp"

namespace kiln::detail {

/// `metadata` with the name and version of `format`.
io::Metadata labelled(io::Metadata metadata, const io::Format& format);

/// A file of `int8_weights_format` or `int4_weights_format`, with each pair of values and scales as the f32 tensor that
/// it stands for.
io::StoredTensors with_matrices_decoded(io::StoredTensors file);

}  // namespace kiln::detail
