file(GLOB sources CONFIGURE_DEPENDS device/*.cpp)
add_library(simulated_cuda SHARED ${sources})
target_include_directories(simulated_cuda PUBLIC device)
target_link_libraries(simulated_cuda PRIVATE torch)
target_compile_features(simulated_cuda PUBLIC cxx_std_20)
target_compile_options(simulated_cuda PRIVATE -O1 $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
set_target_properties(simulated_cuda PROPERTIES UNITY_BUILD ON)

add_test(NAME conformance.simulated_cuda COMMAND conformance.libtorch --rng-seed 1)
set_tests_properties(conformance.simulated_cuda PROPERTIES
  ENVIRONMENT "LD_PRELOAD=$<TARGET_FILE:simulated_cuda>;KILN_TEST_DEVICE=cuda:1;OMP_WAIT_POLICY=passive")
