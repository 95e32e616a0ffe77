# The project at the top of the bundle. It takes nothing from the machine but a compiler and KILN_PYTORCH_DIR.
cmake_minimum_required(VERSION 3.25)
project(kiln_bundle LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

set(KILN_WITH_CPU OFF)
set(FETCHCONTENT_FULLY_DISCONNECTED ON)
foreach(package fmt nlohmann_json Eigen3)
  set(CMAKE_DISABLE_FIND_PACKAGE_${package} ON)
endforeach()
foreach(name FMT JSON EIGEN BOOST CRC)
  set(FETCHCONTENT_SOURCE_DIR_KILN_${name} ${PROJECT_SOURCE_DIR}/third_party)
endforeach()
set(KILN_BOOST_INCLUDE_DIR ${PROJECT_SOURCE_DIR}/third_party/include)
add_subdirectory(kiln)

add_subdirectory(third_party/catch2 EXCLUDE_FROM_ALL)
set_target_properties(Catch2 PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 30 COMPILE_OPTIONS "-O0;-w")
kiln_add_conformance_suite(libtorch TYPE kiln::LibTorch HEADER kiln/libtorch.hpp LINK kiln::libtorch)

add_executable(training_steps training_steps.cpp)
target_link_libraries(training_steps PRIVATE kiln::autocast kiln::libtorch kiln::models)
target_compile_options(training_steps PRIVATE -O1)

foreach(program conformance.libtorch training_steps)
  target_link_options(${program} PRIVATE LINKER:-rpath-link,${KILN_PYTORCH_DIR}/lib)
endforeach()
