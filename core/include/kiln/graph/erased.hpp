#pragma once

#include <any>
#include <functional>

#include "kiln/graph/any_op.hpp"
#include "kiln/graph/run_any_op.hpp"

/// A backend with its type erased, for code that is compiled once for all backends.
namespace kiln::detail {

/// A backend's primitive. `meta` leaves out the device.
struct Erased {
  std::any primitive;
  TensorMeta meta;
};

/// Runs ops on one backend and device.
struct Runner {
  std::function<std::vector<Erased>(const graph::AnyOp& op, std::vector<std::any> operands)> run;
  std::function<TensorData(const std::any&)> read;
};

template <class B>
Erased erased(Primitive<B> x) {
  TensorMeta meta = B::meta(x);
  meta.device = {};
  return {std::move(x), meta};
}

template <class B>
Runner runner_on(Device device) {
  const auto run = [device](const graph::AnyOp& op, std::vector<std::any> given) {
    std::vector<Primitive<B>> operands;
    operands.reserve(given.size());
    for (std::any& x : given) operands.push_back(std::any_cast<Primitive<B>>(std::exchange(x, {})));
    std::vector<Erased> results;
    for (Primitive<B>& y : run_erased<B>(op, operands, device)) results.push_back(erased<B>(std::move(y)));
    return results;
  };
  return {run, [](const std::any& x) { return B::read(std::any_cast<const Primitive<B>&>(x)); }};
}

}  // namespace kiln::detail
