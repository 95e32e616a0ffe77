add_custom_target(kiln_benches)

# These measure the machine that builds them, so unlike the libraries they may use every instruction of that one.
foreach(limit peak bandwidth)
  add_executable(${limit}_bench EXCLUDE_FROM_ALL ${limit}.cpp)
  target_link_libraries(${limit}_bench PRIVATE kiln::core Threads::Threads)
  target_compile_options(${limit}_bench PRIVATE -O2 -march=native -ffp-contract=fast)
  add_dependencies(kiln_benches ${limit}_bench)
endforeach()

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
