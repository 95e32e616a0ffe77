# A project of its own, since it takes the headers of LibTorch and ONNX Runtime. latency.sh builds and runs it.
cmake_minimum_required(VERSION 3.25)
project(latency LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(kiln REQUIRED COMPONENTS realtime onnx)
find_package(Torch REQUIRED)
find_library(ONNXRUNTIME onnxruntime PATHS ${ONNXRUNTIME_PREFIX}/lib REQUIRED)

add_executable(latency main.cpp with_kiln.cpp with_onnxruntime.cpp with_torch.cpp)
target_include_directories(latency PRIVATE ${ONNXRUNTIME_PREFIX}/include/onnxruntime/core/session)
target_link_libraries(latency PRIVATE kiln::realtime kiln::onnx torch ${ONNXRUNTIME})
