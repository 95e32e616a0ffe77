file(GLOB sources CONFIGURE_DEPENDS src/*/*.cpp)
kiln_add_component(core ${sources})
target_include_directories(kiln_core SYSTEM
  PUBLIC $<BUILD_INTERFACE:${KILN_BOOST_INCLUDE_DIR}> $<BUILD_INTERFACE:${KILN_FMT_INCLUDE_DIR}>
  PRIVATE ${KILN_JSON_INCLUDE_DIR} ${KILN_CRC_INCLUDE_DIR})
target_link_libraries(kiln_core PUBLIC $<$<BOOL:${KILN_LINKS_FMT}>:$<BUILD_INTERFACE:fmt::fmt>> PRIVATE Threads::Threads)
# These convert and copy whole arrays, which pays for the compiler's vectoriser.
set_source_files_properties(src/base/tensor_data.cpp src/data/transform.cpp src/train/communicator.cpp
  PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
# This has a few small functions for every op, none of them hot.
set_source_files_properties(src/graph/any_op.cpp PROPERTIES COMPILE_OPTIONS -O1)

# A program may include an optional library's header without linking that library, or even having it built.
foreach(addon zip image download tables vision mpi)
  target_include_directories(kiln_core INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/addons/${addon}/include>)
  install(DIRECTORY addons/${addon}/include/ TYPE INCLUDE)
endforeach()

add_subdirectory(addons/models)
if(KILN_WITH_FORMATS)
  add_subdirectory(addons/zip)
  add_subdirectory(addons/image)
  add_subdirectory(addons/download)
  add_subdirectory(addons/tables)
  add_subdirectory(addons/vision)
  add_subdirectory(addons/text)
  add_subdirectory(addons/pretrained)
endif()
if(KILN_WITH_ONNX)
  add_subdirectory(addons/onnx)
endif()
if(KILN_WITH_MPI)
  add_subdirectory(addons/mpi)
endif()
