#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <Eigen/SVD>
#include <algorithm>

#include "kiln/ops/linalg.hpp"
#include "matrices.hpp"

namespace kiln::op {
namespace {

using Eigen::MatrixXd;

/// What `Factorize` gives for one matrix.
struct Factorized {
  std::vector<MatrixXd> factors;
  std::vector<std::int64_t> integers = {};
  bool has_failed = false;
};

Factorized cholesky_of(const MatrixXd& a) {
  Eigen::LLT<MatrixXd> solver;
  const auto is_definite = [&](Eigen::Index order) {
    const MatrixXd minor = a.topLeftCorner(order, order);
    return solver.compute(minor).info() == Eigen::Success && !solver.matrixLLT().diagonal().hasNaN();
  };
  if (is_definite(a.rows())) return {{solver.matrixL()}, {0}};
  Eigen::Index good = 0;
  Eigen::Index bad = a.rows();
  while (bad - good > 1) {
    const Eigen::Index middle = (good + bad) / 2;
    (is_definite(middle) ? good : bad) = middle;
  }
  return {{MatrixXd::Constant(a.rows(), a.cols(), NAN)}, {bad}, true};
}

Factorized lu_of(const MatrixXd& a) {
  const Eigen::PartialPivLU<MatrixXd> solver(a);
  std::vector<std::int64_t> rows(static_cast<std::size_t>(a.rows()));
  for (Eigen::Index row = 0; row < a.rows(); ++row) rows[solver.permutationP().indices()[row]] = row;
  return {{solver.matrixLU()}, std::move(rows), (solver.matrixLU().diagonal().array() == 0).any()};
}

Factorized qr_of(const MatrixXd& a) {
  const Eigen::HouseholderQR<MatrixXd> solver(a);
  MatrixXd q = MatrixXd::Identity(a.rows(), a.cols());
  q.applyOnTheLeft(solver.householderQ());
  return {{q, solver.matrixQR().topRows(a.cols()).triangularView<Eigen::Upper>()}};
}

Factorized eigh_of(const MatrixXd& a) {
  const Eigen::SelfAdjointEigenSolver<MatrixXd> solver(a);
  detail::require(solver.info() == Eigen::Success, "eigh: it does not converge; has the matrix a NaN or an infinity?");
  return {{solver.eigenvalues().transpose(), solver.eigenvectors()}};
}

Factorized svd_of(const MatrixXd& a) {
  const Eigen::BDCSVD<MatrixXd, Eigen::ComputeThinU | Eigen::ComputeThinV> solver(a);
  detail::require(solver.info() == Eigen::Success, "svd: it does not converge; has the matrix a NaN or an infinity?");
  return {{solver.singularValues().transpose(), solver.matrixU(), solver.matrixV()}};
}

Factorized factorized(Factorization kind, const MatrixXd& a) {
  switch (kind) {
    case Factorization::cholesky: return cholesky_of(a);
    case Factorization::lu: return lu_of(a);
    case Factorization::qr: return qr_of(a);
    case Factorization::eigh: return eigh_of(a);
    case Factorization::svd: break;
  }
  return svd_of(a);
}

}  // namespace

std::array<TensorData, 2> Factorize::compute(const TensorData& a) const {
  const std::array<TensorMeta, 2> results = infer(a.meta());
  const detail::Matrices given(a);
  const detail::Matrices packed(results[0].shape);
  TensorData integers = TensorData::full(results[1].shape, 0, DType::i64);
  std::int64_t* next_integer = integers.mutable_values<std::int64_t>().data();
  for (std::int64_t i = 0; i < given.count(); ++i) {
    const Factorized one = factorized(kind, given[i]);
    if (checks && one.has_failed) refuse(i);
    Eigen::Index row = 0;
    for (const MatrixXd& factor : one.factors) {
      packed[i].middleRows(row, factor.rows()) = factor;
      row += factor.rows();
    }
    next_integer = std::ranges::copy(one.integers, next_integer).out;
  }
  return {packed.as(a.dtype()), integers};
}

TensorData SolveTriangular::compute(const TensorData& a, const TensorData& b) const {
  const detail::Matrices triangles(a);
  const detail::Matrices solutions(b);
  for (std::int64_t i = 0; i < solutions.count(); ++i) {
    MatrixXd triangle = triangles[i];
    MatrixXd solution = solutions[i];
    if (unitriangular) triangle.diagonal().setOnes();
    if (upper)
      triangle.triangularView<Eigen::Upper>().solveInPlace(solution);
    else
      triangle.triangularView<Eigen::Lower>().solveInPlace(solution);
    solutions[i] = solution;
  }
  return solutions.as(b.dtype());
}

}  // namespace kiln::op
