file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
kiln_add_component(download ${sources})
target_link_libraries(kiln_download PRIVATE CURL::libcurl OpenSSL::Crypto)
