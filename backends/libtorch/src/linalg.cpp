#include <ATen/ops/_fft_c2c.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_cholesky_ex.h>
#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/linalg_lu_factor_ex.h>
#include <ATen/ops/linalg_qr.h>
#include <ATen/ops/linalg_solve_triangular.h>
#include <ATen/ops/linalg_svd.h>
#include <ATen/ops/lu_unpack.h>
#include <ATen/ops/view_as_complex.h>
#include <ATen/ops/view_as_real.h>

#include "aten.hpp"

namespace kiln {

using namespace detail::libtorch;

namespace {

/// `info` is LAPACK's, which is 0 for each matrix that could be factorized.
void check_info(const op::Factorize& op, const at::Tensor& info) {
  if (op.checks && !info.is_meta() && info.any().item<bool>())
    op.refuse(info.flatten().nonzero()[0].item<std::int64_t>());
}

std::tuple<at::Tensor, at::Tensor> factorize(const op::Factorize& op, const at::Tensor& a, const TensorMeta& integers) {
  const auto only = [&](at::TensorList factors) {
    return std::tuple(at::cat(factors, -2), a.new_empty(sizes_of(integers.shape), at::kLong));
  };
  switch (op.kind) {
    case Factorization::cholesky: {
      const auto [lower, info] = at::linalg_cholesky_ex(a);
      check_info(op, info);
      return {lower.masked_fill(info.ne(0).unsqueeze(-1).unsqueeze(-1), NAN), info.to(at::kLong).unsqueeze(-1)};
    }
    case Factorization::lu: {
      const auto [packed, swaps, info] = at::linalg_lu_factor_ex(a);
      check_info(op, info);
      if (a.numel() == 0) return only({packed});
      return {packed, std::get<0>(at::lu_unpack(packed, swaps, false)).argmax(-2)};
    }
    case Factorization::qr: {
      const auto [q, r] = at::linalg_qr(a);
      return only({q, r});
    }
    case Factorization::eigh: {
      const auto [values, vectors] = at::linalg_eigh(a);
      return only({values.unsqueeze(-2), vectors});
    }
    case Factorization::svd: break;
  }
  const auto [u, values, transposed_v] = at::linalg_svd(a, false);
  return only({values.unsqueeze(-2), u, transposed_v.mT()});
}

// A complex view needs even strides and an even offset.
at::Tensor as_complex(const at::Tensor& parts) {
  return at::view_as_complex(parts.clone(at::MemoryFormat::Contiguous));
}

}  // namespace

std::array<Handle, 2> LibTorch::run(const op::Factorize& op, Primitive a) {
  const TensorMeta integers = op.infer(meta(a))[1];
  return kernel(name_of(op), [&](const at::Tensor& in) { return factorize(op, in, integers); }, a);
}

Handle LibTorch::run(const op::SolveTriangular& op, Primitive a, Primitive b) {
  return kernel(
      op.name,
      [&](const at::Tensor& triangle, const at::Tensor& right) {
        return at::linalg_solve_triangular(triangle, right, op.upper, true, op.unitriangular);
      },
      a, b);
}

Handle LibTorch::run(const op::RealFft& op, Primitive x) {
  if (meta(x).shape.numel() == 0) return op.decompose<LibTorch>(x);
  return kernel(
      op.name,
      [&](const at::Tensor& in) {
        if (!op.inverse) return at::view_as_real(at::fft_rfft(in).narrow(-1, 0, op.size));
        return at::fft_irfft(as_complex(in), static_cast<std::int64_t>(op.size), -1, "forward");
      },
      x);
}

Handle LibTorch::run(const op::Fft& op, Primitive x) {
  if (meta(x).shape.numel() == 0) return x;
  return kernel(
      op.name,
      [&](const at::Tensor& parts) {
        constexpr std::int64_t unscaled = 0;
        const at::Tensor points = as_complex(parts);
        return at::view_as_real(at::_fft_c2c(points, {points.dim() - 1}, unscaled, !op.inverse));
      },
      x);
}

}  // namespace kiln
