file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
kiln_add_component(pretrained ${sources})
target_link_libraries(kiln_pretrained PUBLIC kiln::models kiln::text kiln::zip kiln::download)

file(READ ${PROJECT_SOURCE_DIR}/third_party/imagenet/classes.txt classes)
file(CONFIGURE OUTPUT imagenet_classes.inc CONTENT "R\"(@classes@)\"" @ONLY)
target_include_directories(kiln_pretrained PRIVATE ${CMAKE_CURRENT_BINARY_DIR} ../../src)
