file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
kiln_add_component(report ${sources})
target_link_libraries(kiln_report PRIVATE kiln::image)
