#pragma once

#include <fmt/format.h>

#include <kiln/autodiff.hpp>
#include <kiln/kiln.hpp>
#include KILN_BACKEND_HEADER

// The one line that chooses the backend of every example: kiln::LibTorch or kiln::Cpu.
using Base = KILN_BACKEND;
using Training = kiln::Autodiff<Base>;

/// Runs an example, which returns whether it reached its goal, and turns that or an error into the exit code.
template <class Example>
int run_example(const Example& example) {
  try {
    kiln::seed(1);
    return example() ? 0 : 1;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    std::fputc('\n', stderr);
    return 1;
  }
}
