# The models are templates, so this library is only headers.
add_library(kiln_models INTERFACE)
add_library(kiln::models ALIAS kiln_models)
target_include_directories(kiln_models INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(kiln_models INTERFACE kiln::core)
set_target_properties(kiln_models PROPERTIES EXPORT_NAME models)
install(TARGETS kiln_models EXPORT kiln)
install(DIRECTORY include/ TYPE INCLUDE)
