file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
kiln_add_component(pt2 ${sources})
target_include_directories(kiln_pt2 PRIVATE src)
target_link_libraries(kiln_pt2 PRIVATE kiln::zip)
# This only chooses ops. The time goes into the backends' kernels.
target_compile_options(kiln_pt2 PRIVATE -O1)
