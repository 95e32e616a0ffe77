file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
kiln_add_component(text ${sources})
target_include_directories(kiln_text PRIVATE src ../../src)
kiln_link_library(kiln_text onig oniguruma.h)
kiln_link_library(kiln_text utf8proc utf8proc.h)
set_source_files_properties(src/sample_text.cpp PROPERTIES
  COMPILE_DEFINITIONS KILN_SAMPLE_TEXT="${PROJECT_SOURCE_DIR}/third_party/austen/persuasion.txt")
target_link_libraries(kiln_text PUBLIC kiln::tables PRIVATE Threads::Threads)
