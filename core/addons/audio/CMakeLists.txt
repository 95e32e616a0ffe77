file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
kiln_add_component(audio ${sources})
kiln_link_library(kiln_audio sndfile sndfile.h)
kiln_link_library(kiln_audio soxr soxr.h)
