file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
kiln_add_component(libtorch ${sources})
target_link_libraries(kiln_libtorch PRIVATE kiln::autodiff $<BUILD_INTERFACE:torch> OpenMP::OpenMP_CXX)
target_include_directories(kiln_libtorch PRIVATE ..)
set_source_files_properties(src/any_op.cpp PROPERTIES COMPILE_OPTIONS -Os)
# By itself, it is compiled without parsing LibTorch's headers.
set_source_files_properties(src/with_autodiff.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
