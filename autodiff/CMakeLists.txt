kiln_add_component(autodiff src/gradcheck.cpp src/node.cpp)
