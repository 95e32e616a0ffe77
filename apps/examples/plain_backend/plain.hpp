#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>

#include <kiln/ops/backend.hpp>

namespace plain {

using namespace kiln;

/// A whole backend with only the required ops, as plain loops. Conv, pools, norms, losses and the rest decompose.
struct Plain {
  using Primitive = TensorData;
  static constexpr std::string_view name = "plain";

  static TensorMeta meta(const Primitive& x) { return x.meta(); }
  static TensorData read(const Primitive& x) { return x; }
  static void sync(Device) {}

  static Primitive run(const op::Constant& op) { return op.data; }
  static Primitive run(const op::Full& op) { return TensorData::full(op.shape, op.value, op.dtype); }
  static Primitive run(const op::Cast& op, const Primitive& x) { return x.cast(op.dtype); }
  static Primitive run(const op::Reshape& op, const Primitive& x) { return x.reshape(op.infer(x.meta()).shape); }
  static Primitive run(const op::Flip& op, const Primitive& x) { return x.flip(op.dim); }

  static Primitive run(const op::Permute& op, const Primitive& x);
  static Primitive run(const op::Expand& op, const Primitive& x);
  static Primitive run(const op::Slice& op, const Primitive& x);
  static Primitive run(const op::SliceAssign& op, const Primitive& x, const Primitive& values);
  static Primitive run(const op::Concat& op, const std::vector<Primitive>& parts);
  static Primitive run(const op::Gather& op, const Primitive& x, const Primitive& indices);
  static Primitive run(const op::ScatterAdd& op, const Primitive& x, const Primitive& indices, const Primitive& values);

  static Primitive run(const op::Unary& op, const Primitive& x);
  static Primitive run(const op::Binary& op, const Primitive& a, const Primitive& b);
  static Primitive run(const op::Compare& op, const Primitive& a, const Primitive& b);
  static Primitive run(const op::Where& op, const Primitive& condition, const Primitive& a, const Primitive& b);

  static Primitive run(const op::Reduce& op, const Primitive& x);
  static Primitive run(const op::ArgReduce& op, const Primitive& x);
  static Primitive run(const op::Cumsum& op, const Primitive& x);
  static std::array<Primitive, 2> run(const op::Sort& op, const Primitive& x);
  static Primitive run(const op::MatrixProduct& op, const Primitive& a, const Primitive& b);
};

static_assert(Backend<Plain>);

}  // namespace plain
