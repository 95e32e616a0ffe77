file(GLOB sources CONFIGURE_DEPENDS src/*.cpp src/conv/*.cpp src/simd/*.cpp)
kiln_add_component(cpu ${sources})
target_include_directories(kiln_cpu PRIVATE src ..)
target_link_libraries(kiln_cpu PRIVATE $<BUILD_INTERFACE:DNNL::dnnl> $<BUILD_INTERFACE:hwy::hwy> OpenMP::OpenMP_CXX)
target_compile_options(kiln_cpu PRIVATE -ftree-vectorize -fno-math-errno)
# Unoptimised, as in a debug build, vector code is a hundred times slower.
set_source_files_properties(src/simd/dispatch.cpp PROPERTIES COMPILE_OPTIONS -O2)
# Calls within the library are direct, which matters to ops on a few numbers.
target_link_options(kiln_cpu PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:-Bsymbolic-functions>)
set_source_files_properties(src/any_op.cpp PROPERTIES COMPILE_OPTIONS -Os)
