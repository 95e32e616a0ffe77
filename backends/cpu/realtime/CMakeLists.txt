file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
kiln_add_component(realtime ${sources})
# It calls the backend's own loops.
target_include_directories(kiln_realtime PRIVATE ../src)
target_link_libraries(kiln_realtime PUBLIC kiln::cpu)
# It has every op's decomposition, which runs only while a plan is prepared.
set_source_files_properties(src/prepare.cpp PROPERTIES COMPILE_OPTIONS -O1)
