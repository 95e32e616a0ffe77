# A project of its own, since one of its programs takes LibTorch's headers. overhead.sh builds and runs it.
cmake_minimum_required(VERSION 3.25)
project(overhead LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(kiln REQUIRED COMPONENTS autodiff cpu)
find_package(Torch REQUIRED)

add_executable(with_kiln with_kiln.cpp)
target_link_libraries(with_kiln PRIVATE kiln::autodiff kiln::cpu)
add_executable(with_torch with_torch.cpp)
target_link_libraries(with_torch PRIVATE torch)
