kiln_add_component(download
  src/download.cpp src/http.cpp src/hub.cpp src/hub_cache.cpp src/hub_client.cpp src/partial_file.cpp src/progress.cpp
  src/sha256.cpp)
target_link_libraries(kiln_download PRIVATE CURL::libcurl OpenSSL::Crypto)
