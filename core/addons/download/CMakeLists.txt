kiln_add_component(download src/download.cpp)
target_link_libraries(kiln_download PRIVATE CURL::libcurl OpenSSL::Crypto)
