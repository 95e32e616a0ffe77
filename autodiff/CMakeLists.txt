kiln_add_component(autodiff src/any_backend.cpp src/gradcheck.cpp src/node.cpp)
# By itself, so that a static program that does not use it leaves it out. It only chooses ops.
set_source_files_properties(src/any_backend.cpp PROPERTIES COMPILE_OPTIONS -O1)
