file(GLOB sources CONFIGURE_DEPENDS src/*/*.cpp)
kiln_add_component(vision ${sources})
target_include_directories(kiln_vision PRIVATE ../../src)
target_link_libraries(kiln_vision PUBLIC kiln::zip kiln::image kiln::download kiln::tables PRIVATE OpenSSL::Crypto)
set_source_files_properties(src/data/embedded.cpp PROPERTIES
  COMPILE_DEFINITIONS KILN_SAMPLE_DIR="${PROJECT_SOURCE_DIR}/third_party/fashion-mnist")
set_source_files_properties(src/data/arrays.cpp PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
