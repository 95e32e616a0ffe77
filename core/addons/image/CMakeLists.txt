file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
kiln_add_component(image ${sources})
target_link_libraries(kiln_image PRIVATE JPEG::JPEG PNG::PNG)
kiln_link_library(kiln_image exif libexif/exif-data.h)
