file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
kiln_add_component(onnx ${sources})
target_include_directories(kiln_onnx PRIVATE src)
target_link_libraries(kiln_onnx PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
# This only chooses ops. The time goes into the backends' kernels.
target_compile_options(kiln_onnx PRIVATE -O1)
set_target_properties(kiln_onnx PROPERTIES UNITY_BUILD_BATCH_SIZE 12)
