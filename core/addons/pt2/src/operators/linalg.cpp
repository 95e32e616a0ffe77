// torch.linalg, and the norms and distances beside it.

#include "kiln/linalg/formulas.hpp"
#include "kiln/tensor/distance.hpp"
#include "kiln/tensor/index_put.hpp"
#include "operators.hpp"

namespace kiln::detail::pt2 {
namespace {

using Lu = linalg::Lu<Interpreted>;

Array transposed_if(bool wanted, const Array& x) { return wanted ? x.mT() : x; }

/// LAPACK's `info`: 0, or the number of the first pivot that is 0.
Array first_zero_pivot(const Lu& lu) {
  const Array is_zero = (lu.pivots() == 0).cast(DType::i64).append(lu.pivots().rank() - 1, 0);
  return (is_zero.argmax(-1).squeeze(-1) + 1) * is_zero.max({-1});
}

template <bool HasInfo>
Arrays solved(const Array& a, const Array& b, bool left, bool checks) {
  const bool has_vectors = b.rank() == 1 || (a.rank() > 0 && b.shape() == a.shape().before(a.rank() - 1));
  const Lu lu(transposed_if(!left, a), checks);
  const Array x =
      has_vectors ? lu.solve(b.unsqueeze(-1)).squeeze(-1) : transposed_if(!left, lu.solve(transposed_if(!left, b)));
  return HasInfo ? Arrays{x, first_zero_pivot(lu)} : Arrays{x};
}

Arrays cholesky_and_info(const Array& a, bool upper, bool checks) {
  const auto [lower, info] =
      apply<Interpreted>(op::Factorize{Factorization::cholesky, checks}, transposed_if(upper, a));
  return {transposed_if(upper, lower), Array(info).squeeze(-1)};
}

// PyTorch gives the whole factor a gradient, as if both its triangles were read.
Array cholesky_solved(const Array& b, const Array& factor, bool upper) {
  const Array lower = transposed_if(upper, factor);
  const Array x = linalg::cholesky_solve(b, tril(lower));
  const Array other = zeros_with_gradient(triu(lower, 1));
  return x - linalg::cholesky_solve(
                 matmul(other, matmul(tril(lower).mT(), x)) + matmul(tril(lower), matmul(other.mT(), x)), tril(lower));
}

/// With orthonormal columns added, until it is square.
Array completed(const Array& q) {
  const SymInt missing = q.size(-2) - q.size(-1);
  if (missing == 0) return q;
  const Array projection = matmul(q, q.mT()).detach();
  return Array::concat({q, linalg::eigh(projection)[1].slice(-1, 0, missing)}, -1);
}

Arrays qr_of(const Array& a, std::string mode) {
  require_one_of(mode, {"reduced", "complete", "r"});
  const auto [q, r] = linalg::qr(a);
  if (mode == "r") return {filled({0}, 0, a.dtype()), r};
  if (mode != "complete") return {q, r};
  return {completed(q), padded(r, {0, 0, 0, a.size(-2) - r.size(-2)}, PadMode::constant, r.scalar(0))};
}

Arrays svd_of(const Array& a, bool is_full, bool /*compute_uv*/) {
  const auto [u, values, vh] = linalg::svd(a);
  return {is_full ? completed(u) : u, values, is_full ? completed(vh.mT()).mT() : vh};
}

Arrays eigh_of(const Array& a, std::string triangle, bool /*compute_v*/) {
  require_one_of(triangle, {"L", "l", "U", "u"});
  const auto [values, vectors] = linalg::eigh(transposed_if(triangle == "U" || triangle == "u", a));
  return {values, vectors};
}

Array singular_values(const Array& a) { return linalg::svd(a)[1]; }

Array matrix_power_of(const Array& a, std::int64_t n) {
  Array result = linalg::with_batch(identity_like(a), linalg::batch_of(a.shape()));
  Array square = n < 0 ? Lu(a, true).inverse() : a;
  for (; n != 0; n /= 2) {
    if (n % 2 != 0) result = product(result, square);
    if (n / 2 != 0) square = product(square, square);
  }
  return result;
}

Array vector_norm_of(Promoted x, double p, Dims dims, bool keepdim) {
  // An empty vector has no largest element, but has the norm 0.
  return p_norm(at_least_1d(x), p == infinity && x.numel() == 0 ? 1 : p, dims, keepdim);
}

/// `order` is a number, "fro" or "nuc".
Array matrix_norm_of(const Array& x, const Argument& order, const Dims& dims, bool keepdim) {
  require(dims.size() == 2, "a matrix norm takes 2 dims, not {}", dims);
  const auto* word = order.as<std::string>();
  if (word != nullptr) require_one_of(*word, {"fro", "nuc"});
  if ((word != nullptr && *word == "fro") || x.numel() == 0) return p_norm(x, 2, dims, keepdim);
  const Array rows = merged_at_end(x, dims);
  const Array matrices = rows.reshape(rows.shape().with(rows.rank() - 1, x.size(dims[0])) + Shape{x.size(dims[1])});
  const double p = word != nullptr ? 2 : order.as<Scalar>()->real();
  const Array parts = std::abs(p) == 2 ? singular_values(matrices) : abs(matrices).sum({std::abs(p) == 1 ? -2 : -1});
  Array norms = parts.sum({-1});
  if (word == nullptr) norms = p > 0 ? parts.max({-1}) : parts.min({-1});
  return keepdim ? norms.reshape(reduced_shape(x.shape(), dims)) : norms;
}

Array named_norm(Promoted x, std::string order, Dims dims, bool keepdim) {
  return matrix_norm_of(x, {std::move(order)}, dims.empty() ? Dims{0, 1} : dims, keepdim);
}

Array vector_or_matrix_norm(Promoted x, std::optional<double> p, Dims dims, bool keepdim) {
  const bool is_of_matrices = p && (dims.size() == 2 || (dims.empty() && x.rank() == 2));
  if (!is_of_matrices) return vector_norm_of(x, p.value_or(2), dims, keepdim);
  return matrix_norm_of(x, {Scalar(*p)}, dims.empty() ? Dims{0, 1} : dims, keepdim);
}

Array cosine_between(Operand left, Operand right, std::int64_t dim, double eps) {
  const Shape shape = broadcast_shapes(at_least_1d(left).shape(), right.shape());
  const auto unit = [&](const Array& x) {
    const Array length = p_norm(x.expand(shape), 2, {dim}, true);
    return x / (at_least(length.detach(), eps) + zeros_with_gradient(length));
  };
  return (unit(left) * unit(right)).sum({dim});
}

Array renormalized(const Array& x, double p, std::int64_t dim, double most) {
  const std::size_t axis = x.shape().axis(dim);
  const Array norms = p_norm(x, p, Dims::range(0, axis) + Dims::range(axis + 1, x.rank()), true);
  constexpr double eps = 1e-7;
  return x * where(norms > most, most / (norms + eps), 1);
}

void add_distances(OperatorTable& table) {
  table.add("linalg_vector_norm(self, ord=2, dim=[], keepdim=False)", vector_norm_of);
  table.add("norm(self, p=2, dim=[], keepdim=False)", vector_norm_of);
  table.add("linalg_norm(self, ord=None, dim=[], keepdim=False)", vector_or_matrix_norm);
  table.add("linalg_norm(self, ord, dim=[], keepdim=False)", named_norm);
  table.add("linalg_matrix_norm(self, ord='fro', dim=[-2,-1], keepdim=False)", named_norm);
  table.add("linalg_matrix_norm(self, ord, dim=[-2,-1], keepdim=False)", vector_or_matrix_norm);
  table.add("renorm(self, p, dim, maxnorm)", renormalized);
  table.add("dist(self, other, p=2)",
            [](Operand a, Operand b, double p) { return p_norm(at_least_1d(a - b), p, {}, false); });
  table.add("pairwise_distance(x1, x2, p=2, eps=0.000001, keepdim=False)",
            [](Operand a, Operand b, double p, double eps, bool keepdim) {
              return p_norm(at_least_1d(a - b + eps), p, {-1}, keepdim);
            });
  table.add("cdist|_cdist_forward(x1, x2, p=2)", cdist<Interpreted>);
  table.add("pdist|_pdist_forward(self, p=2)", [](Array x, double p) {
    const Array pairs = counting(x.size(0)).unsqueeze(1) < counting(x.size(0));
    return Indexing<Interpreted>(pairs.shape(), {pairs}).read(cdist(x, x, p));
  });
  table.add("cosine_similarity(x1, x2, dim=1, eps=0.00000001)", cosine_between);
}

void add_factorizations(OperatorTable& table) {
  table.add("linalg_cholesky|cholesky(self, upper=False, check_errors=True)", cholesky_and_info);
  table.add("linalg_cholesky_ex(self, upper=False, check_errors=False)", cholesky_and_info);
  table.add("_linalg_check_errors(info, api_name, is_matrix)", [](Array info, std::string function, bool) {
    require(!Interpreted::read((info != 0).sum()).item<bool>(),
            "{:.80}: a matrix is singular, or not positive definite", function);
  });
  table.add("linalg_qr(A, mode='reduced')", qr_of);
  table.add("linalg_svd(A, full_matrices=True, compute_uv=True)", svd_of);
  table.add("_linalg_svd(A, full_matrices=False, compute_uv=True)", svd_of);
  table.add("svd(self, some=True, compute_uv:True)", [](Array a, bool is_reduced) {
    const Arrays factors = svd_of(a, !is_reduced, true);
    return Arrays{factors[0], factors[1], factors[2].mT()};
  });
  table.add("linalg_svdvals(A)", singular_values);
  table.add("linalg_eigh|linalg_eigvalsh(self, UPLO='L', compute_v=True)", eigh_of);
  table.add("_linalg_eigh(A, UPLO='L', compute_v=True)", eigh_of);
  table.add("linalg_det|_linalg_det(A)", [](Array a) { return Lu(a, false).determinant(); });
  const auto signed_log = [](Array a) {
    const Lu lu(a, false);
    return Arrays{lu.sign_of_determinant(), lu.log_of_determinant()};
  };
  table.add("linalg_slogdet|_linalg_slogdet(A)", signed_log);
  table.add("slogdet(self)", signed_log);
  table.add("logdet(self)", [](Array a) {
    const Lu lu(a, false);
    return where(lu.sign_of_determinant() < 0, not_a_number, lu.log_of_determinant());
  });
}

}  // namespace

void add_linalg(OperatorTable& table) {
  table.add("linalg_solve(A, B, left=True, check_errors=True)", solved<false>);
  table.add("linalg_solve_ex(A, B, left=True, check_errors=False)", solved<true>);
  table.add("_linalg_solve_ex(A, B, left=True, check_errors=False)", [](Array a, Array b, bool left, bool checks) {
    const Arrays results = solved<true>(a, b, left, checks);
    // Between them come LAPACK's own factors, which only PyTorch's backward pass reads.
    return std::array{Argument{results[0]}, Argument(), Argument(), Argument{results[1]}};
  });
  table.add("linalg_inv(A)", [](Array a) { return Lu(a, true).inverse(); });
  table.add("inverse(self)", [](Array a) { return Lu(a, true).inverse(); });
  table.add("linalg_inv_ex(A, check_errors=False)", [](Array a, bool checks) {
    const Lu lu(a, checks);
    return Arrays{lu.inverse(), first_zero_pivot(lu)};
  });
  table.add("linalg_solve_triangular(self, B, upper, left=True, unitriangular=False)",
            [](Array a, Array b, bool upper, bool left, bool unit) {
              return transposed_if(!left, linalg::solve_triangular(transposed_if(!left, a), transposed_if(!left, b),
                                                                   upper == left, unit));
            });
  table.add("cholesky_solve(self, input2, upper=False)", cholesky_solved);
  table.add("cholesky_inverse(self, upper=False)",
            [](Array factor, bool upper) { return cholesky_solved(identity_like(factor), factor, upper); });
  table.add("linalg_pinv(self, rtol=None, hermitian:False)", linalg::pinv<Interpreted>);
  table.add("pinverse(self, rcond=0.000000000000001)", linalg::pinv<Interpreted>);
  // The drivers differ only for a matrix without full rank, for which some of them have no result.
  table.add("linalg_lstsq(self, b, rcond=None, driver='gelsy')",
            [](Array a, Array b, std::optional<double> rcond, std::string) {
              const bool has_vectors = b.rank() + 1 == a.rank();
              const Array x = matmul(linalg::pinv(a, rcond), has_vectors ? b.unsqueeze(-1) : b);
              return has_vectors ? x.squeeze(-1) : x;
            });
  table.add("linalg_matrix_exp|matrix_exp(self)", linalg::matrix_exp<Interpreted>);
  table.add("linalg_matrix_power|matrix_power(self, n)", matrix_power_of);
  add_factorizations(table);
  add_distances(table);
}

}  // namespace kiln::detail::pt2
