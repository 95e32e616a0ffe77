#include <kiln/autodiff.hpp>
#include <kiln/graph.hpp>
#include <kiln/kiln.hpp>
#include <kiln/train.hpp>

// Kiln's headers take only fmt/base.h, and must leave room for the rest of fmt after them.
#include <fmt/format.h>
#include <fmt/ranges.h>

int main() { return fmt::format("{}", kiln::op::Conv<1>{{.stride = 2}}).starts_with("conv(stride=[2]") ? 0 : 1; }
