kiln_add_header_component(models)
target_link_libraries(kiln_models INTERFACE kiln::autodiff)
