file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
kiln_add_component(libtorch ${sources})
target_link_libraries(kiln_libtorch PRIVATE kiln::autodiff $<BUILD_INTERFACE:torch> OpenMP::OpenMP_CXX)
set_source_files_properties(src/runner.cpp PROPERTIES COMPILE_OPTIONS -O1)
# By itself, it is compiled without parsing LibTorch's headers.
set_source_files_properties(src/with_autodiff.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
