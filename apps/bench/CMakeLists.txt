add_custom_target(kiln_benches)

# This measures the machine that builds it, so unlike the libraries it may use every instruction of that one.
add_executable(peak_bench EXCLUDE_FROM_ALL peak.cpp)
target_link_libraries(peak_bench PRIVATE kiln::core Threads::Threads)
target_compile_options(peak_bench PRIVATE -O2 -march=native -ffp-contract=fast)
add_dependencies(kiln_benches peak_bench)

foreach(backend IN LISTS KILN_BACKENDS)
  add_executable(kernel_bench.${backend} EXCLUDE_FROM_ALL kernels.cpp)
  kiln_use_backend(kernel_bench.${backend} ${backend})
  add_dependencies(kiln_benches kernel_bench.${backend})

  foreach(example potential pinn fourier_operator)
    add_executable(${example}_bench.${backend} EXCLUDE_FROM_ALL ../examples/${example}.cpp)
    kiln_use_backend(${example}_bench.${backend} ${backend})
    add_dependencies(kiln_benches ${example}_bench.${backend})
  endforeach()
endforeach()

# The bundle builds this by itself. Here the compiler and the linter see it.
if(KILN_WITH_LIBTORCH)
  add_executable(training_steps bundle/training_steps.cpp)
  target_link_libraries(training_steps PRIVATE kiln::autocast kiln::libtorch kiln::models)
  target_compile_options(training_steps PRIVATE -O0)
endif()
