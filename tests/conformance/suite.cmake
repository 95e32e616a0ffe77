# kiln_add_conformance_suite(NAME TYPE my::Backend HEADER my/backend.hpp LINK targets...)
#
# Builds the suite for one backend and for Autodiff of it, as the program and the test `conformance.NAME`.
# The caller has found Catch2 3. KILN_TEST_DEVICE chooses the device when the suite runs.
function(kiln_add_conformance_suite name)
  cmake_parse_arguments(PARSE_ARGV 1 backend "" "TYPE;HEADER" LINK)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  if(NOT TARGET kiln_conformance_cases)
    # These reach a backend only through subject.hpp, so they are compiled once for all backends.
    file(GLOB cases CONFIGURE_DEPENDS ${here}/cases/*.cpp)
    add_library(kiln_conformance_cases OBJECT ${cases})
    target_link_libraries(kiln_conformance_cases PUBLIC kiln::autodiff Catch2::Catch2WithMain)
    target_compile_options(kiln_conformance_cases PRIVATE -O0)
    set_target_properties(kiln_conformance_cases PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
  file(GLOB typed CONFIGURE_DEPENDS ${here}/typed/*.cpp)
  add_executable(conformance.${name} ${typed})
  target_compile_definitions(conformance.${name} PRIVATE
    KILN_BACKEND=${backend_TYPE} KILN_BACKEND_HEADER="${backend_HEADER}")
  target_compile_options(conformance.${name} PRIVATE -O0)
  set_target_properties(conformance.${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_link_libraries(conformance.${name} PRIVATE kiln_conformance_cases ${backend_LINK})
  # With a fixed seed, a run can be repeated. Pass --rng-seed for other cases.
  add_test(NAME conformance.${name} COMMAND conformance.${name} --rng-seed 1)
endfunction()
