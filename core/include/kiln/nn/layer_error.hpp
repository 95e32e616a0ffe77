#pragma once

#include "kiln/base/describe.hpp"

namespace kiln::detail {

/// The layer and its options as text: "Conv2d(in_channels=3, ...)".
template <class L>
std::string layer_text(const L& layer) {
  std::string name(L::layer_name);
  if constexpr (requires { L::axes; }) name += text("{}d", L::axes);
  if constexpr (requires { to_json(layer.options); })
    return call_text(name, to_json(layer.options));
  else
    return name;
}

/// Runs a layer's `work`, and adds the layer and its options to the message of any `Error`.
template <class L, class Work>
auto in_layer(const L& layer, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail("{}\nin the layer {}", error.what(), layer_text(layer));
  }
}

}  // namespace kiln::detail
