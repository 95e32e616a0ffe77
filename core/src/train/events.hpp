#pragma once

#include "kiln/train/loop.hpp"

namespace kiln::detail {

/// Brings TensorBoard's file up to `epochs`. It is appended to where it can be, since TensorBoard keeps it open.
void write_events(const std::string& path, const std::vector<train::EpochReport>& epochs, std::string_view split,
                  double start_time);

}  // namespace kiln::detail
