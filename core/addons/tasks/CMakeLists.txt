file(GLOB sources CONFIGURE_DEPENDS src/*.cpp src/data/*.cpp src/tasks/*.cpp)
kiln_add_component(tasks ${sources})
target_include_directories(kiln_tasks PRIVATE src)
target_link_libraries(kiln_tasks PUBLIC kiln::pretrained kiln::report kiln::vision)
# This only chooses ops. The time goes into the backends' kernels.
target_compile_options(kiln_tasks PRIVATE -Og)
set_target_properties(kiln_tasks PROPERTIES UNITY_BUILD_BATCH_SIZE 12)
