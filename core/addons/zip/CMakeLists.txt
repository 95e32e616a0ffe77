kiln_add_component(zip src/idx.cpp src/npz.cpp)
target_link_libraries(kiln_zip PRIVATE ZLIB::ZLIB)
kiln_link_library(kiln_zip zip zip.h)
# zlib's header takes a setting from the file that includes it first.
set_target_properties(kiln_zip PROPERTIES UNITY_BUILD OFF)
