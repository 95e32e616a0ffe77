#include <ATen/ExpandUtils.h>
#include <ATen/ops/add.h>
#include <ATen/ops/div.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/logical_and.h>
#include <ATen/ops/logical_or.h>
#include <ATen/ops/maximum.h>
#include <ATen/ops/minimum.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/pow.h>
#include <ATen/ops/remainder.h>
#include <ATen/ops/sub.h>
#include <ATen/ops/where.h>

#include <algorithm>

#include "narrow.hpp"

namespace kiln {

using namespace detail::libtorch;

namespace {

/// An operand that the result may overwrite, or else an empty tensor, for which ATen picks the sizes and strides.
at::Tensor output_for(const at::Tensor& a, const at::Tensor& b) {
  const at::ScalarType dtype = at::promoteTypes(a.scalar_type(), b.scalar_type());
  if (a.scalar_type() == dtype && at::is_expandable_to(b.sizes(), a.sizes()) && is_reusable(a)) return a;
  if (b.scalar_type() == dtype && at::is_expandable_to(a.sizes(), b.sizes()) && is_reusable(b)) return b;
  return at::empty({0}, a.options().dtype(dtype));
}

/// Spares one narrow operand its cast: beside an f32 tensor that has axes, ATen widens it as it reads it.
void leave_widening_to_aten(Handle& a, Handle& b) {
  if (is_narrow(b) && LibTorch::meta(a).shape.rank() > 0)
    b = as_held(std::move(b));
  else if (is_narrow(a) && LibTorch::meta(b).shape.rank() > 0)
    a = as_held(std::move(a));
}

/// Which results of two narrow operands stay narrow. None does in f16, where it may overflow.
Width width_of_result(BinaryKind kind, const Handle& a, const Handle& b) {
  const auto is_in_bf16 = [](const Handle& x) {
    return is_narrow(x) && LibTorch::meta(as_held(x)).dtype == DType::bf16;
  };
  if (!is_in_bf16(a) || !is_in_bf16(b)) return Width::full;
  const Width width = std::max(Access::width(a), Access::width(b));
  // A gate does. A square does not, since it is mostly a norm's.
  if (kind == BinaryKind::mul && !is_same_tensor(a, b)) return width;
  // One sum, as around a ResNet's block, is rounded no more than its terms are, but a chain of sums would lose small
  // terms. An activation ends a chain.
  return kind == BinaryKind::add && width == Width::narrow ? Width::narrow_sum : Width::full;
}

}  // namespace

Handle LibTorch::run(const op::Unary& op, Primitive x) {
  return kernel(
      name_of(op),
      [&](at::Tensor in) -> at::Tensor {
        const bool reuse = is_reusable(in);
        switch (op.kind) {
          case UnaryKind::logical_not: return reuse ? in.logical_not_() : in.logical_not();
          case UnaryKind::neg: return reuse ? in.neg_() : in.neg();
          case UnaryKind::abs: return reuse ? in.abs_() : in.abs();
          case UnaryKind::sign: return reuse ? in.sign_() : in.sign();
          case UnaryKind::exp: return reuse ? in.exp_() : in.exp();
          case UnaryKind::expm1: return reuse ? in.expm1_() : in.expm1();
          case UnaryKind::log: return reuse ? in.log_() : in.log();
          case UnaryKind::log1p: return reuse ? in.log1p_() : in.log1p();
          case UnaryKind::sqrt: return reuse ? in.sqrt_() : in.sqrt();
          case UnaryKind::rsqrt: return reuse ? in.rsqrt_() : in.rsqrt();
          case UnaryKind::sin: return reuse ? in.sin_() : in.sin();
          case UnaryKind::cos: return reuse ? in.cos_() : in.cos();
          case UnaryKind::tan: return reuse ? in.tan_() : in.tan();
          case UnaryKind::tanh: return reuse ? in.tanh_() : in.tanh();
          case UnaryKind::sigmoid: return reuse ? in.sigmoid_() : in.sigmoid();
          case UnaryKind::erf: return reuse ? in.erf_() : in.erf();
          case UnaryKind::floor: return reuse ? in.floor_() : in.floor();
          case UnaryKind::ceil: return reuse ? in.ceil_() : in.ceil();
          case UnaryKind::round: break;
        }
        return reuse ? in.round_() : in.round();
      },
      x);
}

Handle LibTorch::run(const op::Special& op, Primitive x) {
  return kernel(
      name_of(op),
      [&](const at::Tensor& in) {
        switch (op.kind) {
          case SpecialKind::asin: return in.asin();
          case SpecialKind::acos: return in.acos();
          case SpecialKind::atan: return in.atan();
          case SpecialKind::sinh: return in.sinh();
          case SpecialKind::cosh: return in.cosh();
          case SpecialKind::asinh: return in.asinh();
          case SpecialKind::acosh: return in.acosh();
          case SpecialKind::atanh: return in.atanh();
          case SpecialKind::erfc: return in.erfc();
          case SpecialKind::erfinv: return in.erfinv();
          case SpecialKind::lgamma: return in.lgamma();
          case SpecialKind::polygamma: break;
        }
        return in.polygamma(op.order);
      },
      x);
}

Handle LibTorch::run(const op::SpecialBinary& op, Primitive a, Primitive b) {
  const auto function = [&](const at::Tensor& x, const at::Tensor& y) {
    return op.kind == SpecialBinaryKind::atan2 ? x.atan2(y) : x.fmod(y);
  };
  return kernel(name_of(op), function, a, b);
}

Handle LibTorch::run(const op::Binary& op, Primitive a, Primitive b) {
  if (const Width width = width_of_result(op.kind, a, b); width != Width::full)
    return Access::with_width(run(op, as_held(std::move(a)), as_held(std::move(b))), width);
  leave_widening_to_aten(a, b);
  return kernel(
      name_of(op),
      [&](const at::Tensor& left, const at::Tensor& right) -> at::Tensor {
        if (detail::is_integer_division(op.kind) && right.is_cpu()) {
          detail::require(left.numel() == 0 || right.all().item<bool>(), "{}: the divisor holds a 0", op.kind);
        }
        at::Tensor out = output_for(left, right);
        switch (op.kind) {
          case BinaryKind::add: return at::add_out(out, left, right);
          case BinaryKind::sub: return at::sub_out(out, left, right);
          case BinaryKind::mul: return at::mul_out(out, left, right);
          case BinaryKind::maximum: return at::maximum_out(out, left, right);
          case BinaryKind::minimum: return at::minimum_out(out, left, right);
          case BinaryKind::div: return at::div_out(out, left, right);
          case BinaryKind::pow: return at::pow_out(out, left, right);
          case BinaryKind::floor_divide: return at::div_out(out, left, right, "floor");
          case BinaryKind::remainder: return at::remainder_out(out, left, right);
          case BinaryKind::logical_and: return at::logical_and_out(out, left, right);
          case BinaryKind::logical_or: break;
        }
        return at::logical_or_out(out, left, right);
      },
      a, b);
}

Handle LibTorch::run(const op::Compare& op, Primitive a, Primitive b) {
  return kernel(
      name_of(op),
      [&](const at::Tensor& left, const at::Tensor& right) {
        switch (op.kind) {
          case CompareKind::eq: return left.eq(right);
          case CompareKind::ne: return left.ne(right);
          case CompareKind::lt: return left.lt(right);
          case CompareKind::le: return left.le(right);
          case CompareKind::gt: return left.gt(right);
          case CompareKind::ge: break;
        }
        return left.ge(right);
      },
      a, b);
}

Handle LibTorch::run(const op::Where& op, Primitive condition, Primitive a, Primitive b) {
  return kernel(
      op.name,
      [](const at::Tensor& mask, const at::Tensor& yes, const at::Tensor& no) { return at::where(mask, yes, no); },
      condition, a, b);
}

Handle LibTorch::run(const op::AddScaled& op, Primitive a, Primitive b) {
  return kernel(
      op.name,
      [&](const at::Tensor& left, const at::Tensor& right) -> at::Tensor {
        at::Tensor out = output_for(left, right);
        return at::add_out(out, left, right, op.scale);
      },
      a, b);
}

}  // namespace kiln
