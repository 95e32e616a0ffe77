#include <omp.h>

#include <atomic>

#include "support.hpp"

namespace kiln::test {
namespace {

/// Of a conv of ones that takes oneDNN's kernels where it can.
double weight_gradient_sum(std::int64_t groups, std::int64_t size) {
  const auto x = Tensor<Training, 4>::ones({8, 32, 12, 12});
  const auto weight = Tensor<Training, 4>::ones({32, 32 / groups, size, size}).require_grad();
  return sum(sum(conv2d(x, weight, {.groups = groups})).backward().at(weight)).item();
}

bool sums_are_right() {
  const auto large = Tensor<Base, 2>::ones({770, 770});
  return weight_gradient_sum(32, 3) == 230'400 && weight_gradient_sum(2, 3) == 3'686'400 &&
         weight_gradient_sum(1, 1) == 1'179'648 && min(matmul(large, large)).item() == 770;
}

}  // namespace

TEST_CASE("kernels are right inside the caller's OpenMP team", "[threads]") {
  CHECK(sums_are_right());  // what this caches was planned for a team of Kiln's own
  std::atomic<int> wrong = 0;
#pragma omp parallel num_threads(2)
  if (!sums_are_right()) ++wrong;
  CHECK(wrong == 0);
}

TEST_CASE("kernels are right with dynamic teams, and leave the caller's OpenMP settings alone", "[threads]") {
  CHECK(sums_are_right());  // LibTorch sets the count once in each thread
  const int threads = omp_get_max_threads();
  const int was_dynamic = omp_get_dynamic();
  omp_set_num_threads(7);
  omp_set_dynamic(1);
  CHECK(sums_are_right());
  CHECK(omp_get_max_threads() == 7);
  CHECK(omp_get_dynamic() == 1);
  omp_set_num_threads(threads);
  omp_set_dynamic(was_dynamic);
}

}  // namespace kiln::test
