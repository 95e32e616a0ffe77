file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
kiln_add_component(text ${sources})
kiln_link_library(kiln_text pcre2-8 pcre2.h)
kiln_link_library(kiln_text utf8proc utf8proc.h)
