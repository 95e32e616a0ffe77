#pragma once

#include "kiln/ops/linalg.hpp"
#include "kiln/ops/norm.hpp"
#include "kiln/ops/rope.hpp"
#include "kiln/ops/special.hpp"
#include "steps.hpp"

namespace kiln::detail::realtime {

using MaybePlace = std::optional<Place>;

template <std::size_t Axes>
struct ConvSteps {
  static Place run(const op::Conv<Axes>& op, const Place& x, const Place& weight, const MaybePlace& bias);
};

/// A backend whose kernels do not compute, but add the steps that will. A view takes no step. As on any backend, the
/// ops without a kernel here are decomposed, so a plan can hold every op but the factorizations and
/// `SolveTriangular`, which need the host.
struct Preparing : KernelsPerRank<ConvSteps> {
  using Primitive = Place;
  static constexpr std::string_view name = "realtime";

  static const TensorMeta& meta(const Place& x) { return x.array.meta; }
  [[noreturn]] static TensorData read(const Place& x) { fail("a real-time plan cannot read {}", x.array.meta); }
  static void sync(Device) {}
  static Place check_indices(const IndexRange& range, const Place& indices);

  using KernelsPerRank::run;

  static Place run(const op::Constant& op);
  static Place run(const op::Full& op);

  static Place run(const op::Reshape& op, const Place& x);
  static Place run(const op::Permute& op, const Place& x) { return x.with(x.array.permuted(op.dims)); }
  static Place run(const op::Expand& op, const Place& x) { return x.with(x.array.expanded(op.infer(meta(x)).shape)); }
  static Place run(const op::Slice& op, const Place& x) { return x.with(x.array.sliced(op)); }
  static Place run(const op::Flip& op, const Place& x) { return x.with(x.array.flipped(op.dim)); }
  static Place run(const op::SliceAssign& op, const Place& x, const Place& values);
  static Place run(const op::Concat& op, const std::vector<Place>& parts);
  static Place run(const op::Gather& op, const Place& x, const Place& indices);
  static Place run(const op::IndexSelect& op, const Place& x, const Place& indices);
  static Place run(const op::ScatterAdd& op, const Place& x, const Place& indices, const Place& values);

  static Place run(const op::Cast& op, const Place& x);
  static Place run(const op::Unary& op, const Place& x);
  static Place run(const op::Binary& op, const Place& a, const Place& b);
  static Place run(const op::Special& op, const Place& x);
  static Place run(const op::SpecialBinary& op, const Place& a, const Place& b);
  static Place run(const op::Compare& op, const Place& a, const Place& b);
  static Place run(const op::Where& op, const Place& condition, const Place& a, const Place& b);
  static Place run(const op::Activation& op, const Place& x);
  static Place run(const op::ActivationBackward& op, const Place& x, const Place& grad);

  static Place run(const op::Reduce& op, const Place& x);
  static Place run(const op::ArgReduce& op, const Place& x);
  static Place run(const op::Cumsum& op, const Place& x);
  static std::array<Place, 2> run(const op::Sort& op, const Place& x);

  static std::array<Place, 3> run(const op::Norm& op, const Place& x, const Place& weight, const Place& bias);
  static Place run(const op::RmsNorm& op, const Place& x, const Place& weight);
  static Place run(const op::Rope& op, const Place& x, const Place& positions);

  static Place run(const op::Fft& op, const Place& x);
  static Place run(const op::MatrixProduct& op, const Place& a, const Place& b);
  static Place run(const op::Linear& op, const Place& x, const Place& weight, const MaybePlace& bias);
  static std::array<Place, 2> run(const op::Recurrence& op, const Place& inputs, const Place& initial,
                                  const Place& weight, const Place& bias, const MaybePlace& is_valid);
};

inline Place converted(const Place& x, DType dtype) { return Preparing::run(op::Cast{dtype}, x); }
inline Place widened(const Place& x) { return converted(x, accumulator_of(x.dtype())); }

}  // namespace kiln::detail::realtime
