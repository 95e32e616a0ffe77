if(NOT KILN_WITH_IMAGES OR NOT KILN_WITH_AUDIO OR NOT KILN_BACKENDS)
  message(FATAL_ERROR "KILN_BUILD_APPS needs KILN_WITH_FORMATS, KILN_WITH_IMAGES, KILN_WITH_AUDIO and at least one backend")
endif()

add_subdirectory(cli)
add_subdirectory(bench)
add_subdirectory(examples)
