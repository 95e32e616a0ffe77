set(system posix)
if(WIN32)
  set(system windows)
endif()
file(GLOB sources CONFIGURE_DEPENDS src/*/*.cpp)
file(GLOB system_sources CONFIGURE_DEPENDS src/system/${system}/*.cpp)
kiln_add_component(core ${sources} ${system_sources})
target_include_directories(kiln_core SYSTEM
  PUBLIC $<BUILD_INTERFACE:${KILN_BOOST_INCLUDE_DIR}> $<BUILD_INTERFACE:${KILN_FMT_INCLUDE_DIR}>
  PRIVATE ${KILN_JSON_INCLUDE_DIR} ${KILN_CRC_INCLUDE_DIR} ${KILN_EIGEN_INCLUDE_DIR})
target_link_libraries(kiln_core PUBLIC $<$<BOOL:${KILN_LINKS_FMT}>:$<BUILD_INTERFACE:fmt::fmt>>
  PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
if(NOT KILN_LINKS_FMT AND NOT KILN_STATIC)
  # A shared library hides its copy of fmt's code, so a program needs one of its own.
  target_compile_definitions(kiln_core INTERFACE FMT_HEADER_ONLY)
endif()
# By themselves, so that a static program needs no dynamic loader, and the system's macros reach no other file.
set_source_files_properties(${system_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(MINGW)
  # GCC spills vectors as if the stack were aligned for them, which on Windows it is not. Templates also make more
  # sections than a plain object file can have.
  target_compile_options(kiln_core PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-Wa,-muse-unaligned-vector-move,-mbig-obj>)
endif()
# These convert and copy whole arrays, which pays for the compiler's vectoriser.
set_source_files_properties(src/base/tensor_data.cpp src/data/transform.cpp src/nn/lora.cpp src/train/communicator.cpp
  PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
# These have a few small functions for every op.
set_source_files_properties(src/graph/any_op.cpp src/graph/run_any_op.cpp PROPERTIES COMPILE_OPTIONS -O1)
# Eigen is slow to compile, so its files are kept out of the batches.
file(GLOB with_eigen CONFIGURE_DEPENDS src/numerics/*.cpp)
set_source_files_properties(${with_eigen} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_DEFINITIONS EIGEN_NO_DEBUG)

add_subdirectory(addons/models)
if(KILN_WITH_DOWNLOAD)
  add_subdirectory(addons/download)
endif()
if(KILN_WITH_AUDIO)
  add_subdirectory(addons/audio)
endif()
if(KILN_WITH_ONNX)
  add_subdirectory(addons/onnx)
endif()
if(KILN_WITH_PT2)
  add_subdirectory(addons/pt2)
endif()
if(KILN_WITH_FORMATS OR KILN_WITH_PT2)
  add_subdirectory(addons/zip)
endif()
if(KILN_WITH_FORMATS)
  add_subdirectory(addons/tables)
  add_subdirectory(addons/text)
  add_subdirectory(addons/pretrained)
endif()
if(KILN_WITH_IMAGES)
  add_subdirectory(addons/image)
  add_subdirectory(addons/report)
  add_subdirectory(addons/vision)
  add_subdirectory(addons/tasks)
endif()
if(KILN_WITH_MPI)
  add_subdirectory(addons/mpi)
endif()
