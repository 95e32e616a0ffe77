#pragma once

#include <functional>

#include "kiln/ops/value.hpp"

/// What the functions of `linalg` and `fft` are made of. These ops take f32 and f64. Without a kernel, they are
/// computed on the host, in f64.
namespace kiln {

/// The factorizations of `op::Factorize`.
enum class Factorization : std::uint8_t { cholesky, lu, qr, eigh, svd };
constexpr auto names_of(Factorization) { return names("cholesky", "lu", "qr", "eigh", "svd"); }

namespace op {

/// Factorizes each matrix of `a` [..., M, N]. For `qr` and `svd`, M is at least N, and the others take square ones.
/// Only an op's first result has a gradient, so that has all the factors, one below the other:
///
/// | Kind | The first result | The second, as i64 |
/// |---|---|---|
/// | `cholesky` | L | [..., 1]: 0, or the order of the first leading minor that is not positive definite |
/// | `lu` | L below the diagonal, U from it on | [..., N]: the rows of `a`, in the order in which L U has them |
/// | `qr` | Q [M, N], then R [N, N] | empty |
/// | `eigh` | the rising eigenvalues [1, N], then the vectors as columns [N, N] | empty |
/// | `svd` | the falling singular values [1, N], then U [M, N], then V [N, N] | empty |
///
/// `cholesky` and `eigh` read only the lower triangle, and give a symmetric gradient.
struct Factorize {
  static constexpr std::string_view name = "factorize";
  static constexpr Gradient gradient = Gradient::rule;
  static constexpr bool named_by_kind = true;
  Factorization kind = Factorization::cholesky;  ///< Which factorization.
  /// Whether `cholesky` throws for a matrix that is not positive definite, and `lu` for a singular one.
  bool checks = true;

  std::array<TensorMeta, 2> infer(const TensorMeta& a) const;
  /// The results on the host.
  std::array<TensorData, 2> compute(const TensorData& a) const;
  /// Throws the error for matrix number `matrix` of the batch, which `checks` asks for.
  [[noreturn]] void refuse(std::int64_t matrix) const;

  template <class B>
  Result<B, Factorize> decompose(const Value<B>& a) const {
    const auto [factors, integers] = compute(B::read(a));
    return {Value<B>::from(factors, a.device()), Value<B>::from(integers, a.device())};
  }
};

/// `torch.linalg.solve_triangular`: X with `a` X = `b`, for `a` [..., N, N] and `b` [..., N, K] with the same leading
/// axes. Only one triangle of `a` is read.
struct SolveTriangular {
  static constexpr std::string_view name = "solve_triangular";
  static constexpr Gradient gradient = Gradient::rule;
  bool upper = false;          ///< Which triangle.
  bool unitriangular = false;  ///< Whether the diagonal counts as ones.

  TensorMeta infer(const TensorMeta& a, const TensorMeta& b) const;
  /// The result on the host.
  TensorData compute(const TensorData& a, const TensorData& b) const;

  template <class B>
  Result<B, SolveTriangular> decompose(const Value<B>& a, const Value<B>& b) const {
    return Value<B>::from(compute(B::read(a), B::read(b)), a.device());
  }
};

/// The discrete Fourier transform of `x` [..., N, 2] along N. The last axis has the real and the imaginary part.
/// Neither direction divides by N.
struct Fft {
  static constexpr std::string_view name = "fft";
  static constexpr Gradient gradient = Gradient::rule;
  bool inverse = false;  ///< Whether the exponent's sign is positive.

  TensorMeta infer(const TensorMeta& x) const;
  /// The result on the host.
  TensorData compute(const TensorData& x) const;
  /// What transforms lines of `length` points in place, without allocating. One thread may use it at a time.
  std::function<void(std::span<double> parts)> prepared(std::int64_t length) const;

  template <class B>
  Result<B, Fft> decompose(const Value<B>& x) const {
    return Value<B>::from(compute(B::read(x)), x.device());
  }
};

/// The lowest `size` frequencies [..., size, 2] of the real `x` [..., N], of which there are N / 2 + 1. The inverse
/// makes `size` real points of such frequencies, and takes those that are missing for 0. Neither direction divides.
struct RealFft {
  static constexpr std::string_view name = "real_fft";
  static constexpr Gradient gradient = Gradient::rule;
  SymInt size = 1;       ///< The number of frequencies that it gives, or for the inverse, of points.
  bool inverse = false;  ///< Whether it goes from frequencies to points.

  TensorMeta infer(const TensorMeta& x) const;

  /// [frequencies, 1]: 2 for each that also stands for its negative, and 1 for 0 and for half the `points`.
  template <class B>
  static Value<B> multiplicities(const Value<B>& spectrum, SymInt points) {
    const Value<B> twice = Value<B>::arange(0, spectrum.size(-2), spectrum.device()).unsqueeze(1) * 2;
    return where((twice == 0) | (twice == points), 1, spectrum.scalar(2));
  }

  template <class B>
  Result<B, RealFft> decompose(const Value<B>& x) const {
    if (!inverse) return Value<B>(apply<B>(Fft{}, x.unsqueeze(-1).append(x.rank(), 0))).slice(-2, 0, size);
    const Value<B> missing = Value<B>::full(x.meta().with(x.shape().with(x.rank() - 2, size - x.size(-2))), 0);
    const Value<B> spectrum = Value<B>::concat({x * multiplicities(x, size), missing}, -2);
    return select(Value<B>(apply<B>(Fft{true}, spectrum)), -1, 0);
  }
};

}  // namespace op

namespace detail {

/// The factors of a `qr`, an `eigh` or an `svd`, or their gradients, from the first result of `op::Factorize`.
template <class B>
struct Factors {
  Factors(Factorization kind, const Value<B>& packed) {
    const SymInt columns = packed.size(-1);
    const SymInt first = kind == Factorization::qr ? 0 : 1;
    const SymInt last = packed.size(-2) - columns;
    values = packed.slice(-2, 0, first);
    left = packed.slice(-2, first, last);
    right = packed.slice(-2, last, INT64_MAX);
  }

  /// The eigenvalues or the singular values, as a row.
  Value<B> values;
  /// Q or U.
  Value<B> left;
  /// R, V or the eigenvectors.
  Value<B> right;
};

}  // namespace detail
}  // namespace kiln
