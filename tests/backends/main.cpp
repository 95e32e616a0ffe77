#include <catch2/catch_session.hpp>
#include <cstdlib>

// With KILN_TEST_IN_PARALLEL, the tests run as they would in a program that calls Kiln from its own OpenMP team.
int main(int count, char** words) {
  if (std::getenv("KILN_TEST_IN_PARALLEL") == nullptr) return Catch::Session().run(count, words);
  int result = 1;
#pragma omp parallel num_threads(2)
#pragma omp single
  result = Catch::Session().run(count, words);
  return result;
}
