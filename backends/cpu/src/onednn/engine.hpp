#pragma once

#include <oneapi/dnnl/dnnl.hpp>

namespace kiln::detail::cpu::onednn {

inline const dnnl::engine& engine() {
  static const auto* const cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);  // static objects may still compute
  return *cpu;
}

/// With these, threads can share a primitive.
inline dnnl::primitive_attr with_own_scratch() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

}  // namespace kiln::detail::cpu::onednn
