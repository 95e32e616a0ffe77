file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
kiln_add_component(libtorch ${sources})
target_link_libraries(kiln_libtorch PRIVATE $<BUILD_INTERFACE:torch> OpenMP::OpenMP_CXX)
target_include_directories(kiln_libtorch PRIVATE ..)
# ATen's headers take longer to parse than these files do to compile.
set_target_properties(kiln_libtorch PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8)
# GCC takes the files of a unity build for headers, and warns about their anonymous namespaces.
target_compile_options(kiln_libtorch PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
