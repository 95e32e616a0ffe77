kiln_add_component(zip
  src/idx.cpp src/npz.cpp src/pickle.cpp src/torch_archive.cpp src/torch_container.cpp src/torch_file.cpp
  src/torch_objects.cpp src/torch_view.cpp)
kiln_link_library(kiln_zip zip zip.h)
target_link_libraries(kiln_zip PRIVATE ZLIB::ZLIB)
# zlib's header takes a setting from the file that includes it first.
set_target_properties(kiln_zip PROPERTIES UNITY_BUILD OFF)
