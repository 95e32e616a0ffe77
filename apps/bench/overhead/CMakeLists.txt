# A project of its own, since one of its programs takes LibTorch's headers. overhead.sh builds and runs it.
cmake_minimum_required(VERSION 3.25)
project(overhead LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(kiln REQUIRED COMPONENTS autodiff cpu)
find_package(Torch REQUIRED)

set(with_kiln_libraries kiln::autodiff kiln::cpu)
set(with_torch_libraries torch)
foreach(name with_kiln with_torch)
  foreach(target ${name} ${name}_trainer)
    add_executable(${target} ${name}.cpp)
    target_link_libraries(${target} PRIVATE ${${name}_libraries})
  endforeach()
  target_compile_definitions(${name}_trainer PRIVATE TRAINER_ONLY)
endforeach()
