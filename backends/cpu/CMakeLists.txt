file(GLOB sources CONFIGURE_DEPENDS src/*.cpp src/conv/*.cpp src/simd/*.cpp)
kiln_add_component(cpu ${sources})
target_include_directories(kiln_cpu PRIVATE src)
target_include_directories(kiln_cpu SYSTEM PRIVATE ${KILN_HIGHWAY_INCLUDE_DIR})
target_link_libraries(kiln_cpu PRIVATE kiln::autodiff)
if(WIN32)
  target_sources(kiln_cpu PRIVATE src/team/windows.cpp)
else()
  target_sources(kiln_cpu PRIVATE src/team/openmp.cpp)
  target_link_libraries(kiln_cpu PRIVATE OpenMP::OpenMP_CXX)
endif()
target_compile_options(kiln_cpu PRIVATE -ftree-vectorize -fno-math-errno)
# Unoptimised, as in a debug build, vector code is a hundred times slower.
set_source_files_properties(src/simd/dispatch.cpp PROPERTIES COMPILE_OPTIONS -O2)
# Calls within the library are direct, which matters to ops on a few numbers.
target_link_options(kiln_cpu PRIVATE LINKER:-Bsymbolic-functions)
set_source_files_properties(src/runner.cpp PROPERTIES COMPILE_OPTIONS -O1)
# By itself, so that a static program that does not train leaves it out.
set_source_files_properties(src/with_autodiff.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_subdirectory(realtime)
