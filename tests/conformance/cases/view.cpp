#include "checks.hpp"

namespace kiln::conformance {

TEST_CASE("views rearrange elements, and their gradients put them back", "[view]") {
  const TensorData x = reals({0, 1, 2, 3, 4, 5}, {2, 1, 3});
  check_op(op::Reshape{{3, -1}}, {x}, {x.reshape({3, 2})});
  check_op(op::Flatten{0, 1}, {x}, {x.reshape({2, 3})});
  check_op(op::Squeeze{-2}, {x}, {x.reshape({2, 3})});
  check_op(op::Unsqueeze{-1}, {x}, {x.reshape({2, 1, 3, 1})});
  check_op(op::Permute{{-1, 0, 1}}, {x}, {reals({0, 3, 1, 4, 2, 5}, {3, 2, 1})});
  check_op(op::Expand{{1, -1, 2, 3}}, {x}, {reals({0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5}, {1, 2, 2, 3})});
  check_op(op::Flip{2}, {x}, {reals({2, 1, 0, 5, 4, 3}, {2, 1, 3})});
  check_op(op::Slice{-1, -99, 99, 2}, {x}, {reals({0, 2, 3, 5}, {2, 1, 2})});
  check_op(op::Slice{2, 2, 1}, {x}, {Grid({2, 1, 0})});
  check_op(op::SliceAssign{{2, 0, 3, 2}}, {x, reals({6, 7, 8, 9}, {2, 1, 2})}, {reals({6, 1, 7, 8, 4, 9}, {2, 1, 3})});
  check_op(op::Concat{-1}, {x, Grid({2, 1, 0}), reals({6, 7}, {2, 1, 1})},
           {reals({0, 1, 2, 6, 3, 4, 5, 7}, {2, 1, 4})});
  check_op(op::Flatten{}, {Grid({0, 2, 3})}, {Grid({0, 6})});
  check_op(op::ConvWeightLayout{}, {x}, {x});
  check_op(op::ToDevice{}, {x}, {x});
  check_slope(op::Detach{}, {x}, Grid(x.shape()));
}

TEST_CASE("views refuse what does not fit, by name", "[view]") {
  const Grid x(Shape{2, 3});
  check_refusal(op::Reshape{{4, -1}}, {x}, {"reshape", "[2, 3]", "[4, -1]"});
  check_refusal(op::Reshape{{0, -1}}, {Grid({0})}, {"any size"});
  check_refusal(op::Permute{{0, 0}}, {x}, {"permute", "once"});
  check_refusal(op::Expand{{4, 3}}, {x}, {"expand", "[4, 3]"});
  check_refusal(op::Squeeze{0}, {x}, {"squeeze", "size 2"});
  check_refusal(op::Slice{.step = -1}, {x}, {"slice", "step"});
  check_refusal(op::Concat{}, {x, Grid({2, 4})}, {"concat", "[2, 4]"});
}

TEST_CASE("index ops pick and add, also where an index repeats", "[index]") {
  const TensorData x = reals({0, 1, 2, 3, 4, 5}, {2, 3});
  const TensorData places = integers({2, 2, 0, 1}, {2, 2});
  const TensorData parts = reals({10, 20, 30, 40}, {2, 2});
  check_op(op::Gather{1}, {x, places}, {reals({2, 2, 3, 4}, {2, 2})});
  check_op(op::Gather{0}, {x, integers({1, 0}, {1, 2})}, {reals({3, 1}, {1, 2})});
  check_op(op::ScatterAdd{1}, {x, places, parts}, {reals({0, 1, 32, 33, 44, 5}, {2, 3})});
  check_op(op::IndexSelect{1}, {x, places}, {reals({2, 2, 0, 1, 5, 5, 3, 4}, {2, 2, 2})});
  check_op(op::IndexSelect{0}, {x, integers({})}, {Grid({0, 3})});
  check_op(op::IndexAdd{-1}, {x, integers({1, 1}), parts}, {reals({0, 31, 2, 3, 74, 5}, {2, 3})});
  check_values(op::OneHot{3}, {integers({2, 0})}, {integers({0, 0, 1, 1, 0, 0}, {2, 3})});
  check_refusal(op::Gather{0}, {x, places}, {"gather", "index 2"});
  check_refusal(op::IndexSelect{0}, {x, integers({-1})}, {"index_select", "index -1"});
  check_refusal(op::OneHot{2}, {integers({2})}, {"one_hot", "label 2"});
  check_refusal(op::Gather{0}, {x, places.cast(DType::i32)}, {"i32", "i64"});
}

TEST_CASE("matrix products match plain loops, with broadcast batches and vectors", "[matmul]") {
  Dice dice;
  for (const auto& [left, right, result] :
       std::vector<std::array<Shape, 3>>{{Shape{7, 19}, {19, 33}, {7, 33}},
                                         {Shape{2, 1, 3, 4}, {5, 4, 2}, {2, 5, 3, 2}},
                                         {Shape{2, 3, 4}, {4, 1}, {2, 3, 1}},
                                         {Shape{1, 4}, {2, 4, 3}, {2, 1, 3}},
                                         {Shape{2, 0}, {0, 3}, {2, 3}},
                                         {Shape{0, 2, 3}, {3, 2}, {0, 2, 2}}}) {
    const Grid a = dice.normal(left);
    const Grid b = dice.normal(right);
    check_op(op::Matmul{}, {a, b}, {Grid::of(result, [&](const Dims& at) {
               double total = 0;
               for (std::int64_t k = 0; k < left.size(-1); ++k)
                 total += a.broadcast(replaced(at, at.size() - 1, k)) * b.broadcast(replaced(at, at.size() - 2, k));
               return total;
             })});
  }
  const TensorData matrix = reals({1, 2, 3, 4}, {2, 2});
  const TensorData vector = reals({1, 10});
  check_op(op::Matmul{}, {matrix, vector}, {reals({21, 43})});
  check_op(op::Matmul{}, {vector, matrix}, {reals({31, 42})});
  check_op(op::Matmul{}, {vector, vector}, {reals({101}, {})});
  check_op(op::Linear{}, {matrix.reshape({2, 1, 2}), matrix, vector}, {reals({6, 21, 12, 35}, {2, 1, 2})});
  check_op(op::Linear{}, {vector, matrix}, {reals({21, 43})});
  check_refusal(op::Matmul{}, {Grid({2, 3}), Grid({7, 2})}, {"matmul", "3 columns", "7 rows"});
  check_refusal(op::Linear{}, {Grid({2, 3}), matrix}, {"linear", "3 features", "expects 2"});
}

}  // namespace kiln::conformance
