if(NOT KILN_WITH_FORMATS OR NOT KILN_BACKENDS)
  message(FATAL_ERROR "KILN_BUILD_APPS needs KILN_WITH_FORMATS and at least one backend")
endif()

add_library(kiln_models INTERFACE)
target_include_directories(kiln_models INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(kiln_models INTERFACE kiln::autodiff)

add_subdirectory(cli)
add_subdirectory(bench)
add_subdirectory(examples)
