file(GLOB sources CONFIGURE_DEPENDS src/*/*.cpp)
kiln_add_component(core ${sources})
target_include_directories(kiln_core SYSTEM PUBLIC $<BUILD_INTERFACE:${KILN_BOOST_INCLUDE_DIR}>)
target_link_libraries(kiln_core PUBLIC fmt::fmt PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> Threads::Threads)
# These convert and copy whole arrays, which pays for the compiler's vectoriser.
set_source_files_properties(src/base/tensor_data.cpp src/data/transform.cpp src/train/communicator.cpp
  PROPERTIES COMPILE_OPTIONS -ftree-vectorize)

if(KILN_WITH_FORMATS)
  file(GLOB sources CONFIGURE_DEPENDS src/io/zip/*.cpp)
  kiln_add_component(zip ${sources})
  target_include_directories(kiln_zip SYSTEM PRIVATE ${KILN_LIBZIP_INCLUDE_DIR})
  target_link_libraries(kiln_zip PRIVATE ZLIB::ZLIB ${KILN_LIBZIP_LIBRARY})

  file(GLOB sources CONFIGURE_DEPENDS src/io/image/*.cpp)
  kiln_add_component(image ${sources})
  target_link_libraries(kiln_image PRIVATE JPEG::JPEG PNG::PNG)

  kiln_add_component(download src/io/download/download.cpp)
  target_link_libraries(kiln_download PRIVATE CURL::libcurl OpenSSL::Crypto)

  file(GLOB sources CONFIGURE_DEPENDS src/data/vision/*.cpp src/train/vision/*.cpp)
  kiln_add_component(vision ${sources})
  target_link_libraries(kiln_vision PUBLIC kiln::zip kiln::image kiln::download PRIVATE Iconv::Iconv OpenSSL::Crypto)
  set_source_files_properties(src/data/vision/embedded.cpp PROPERTIES
    COMPILE_DEFINITIONS KILN_SAMPLE_DIR="${PROJECT_SOURCE_DIR}/third_party/fashion-mnist")
  set_source_files_properties(src/data/vision/arrays.cpp PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
endif()

if(KILN_WITH_MPI)
  add_library(kiln_mpi_world MODULE src/train/mpi/world.cpp)
  target_link_libraries(kiln_mpi_world PRIVATE kiln::core MPI::MPI_CXX)
  set_target_properties(kiln_mpi_world PROPERTIES
    OUTPUT_NAME kiln_mpi_world-${PROJECT_VERSION} INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS kiln_mpi_world LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})

  kiln_add_component(mpi src/train/mpi/job.cpp)
  target_link_libraries(kiln_mpi PRIVATE ${CMAKE_DL_LIBS})
  target_compile_definitions(kiln_mpi PRIVATE KILN_MPI_MODULE="$<TARGET_FILE_NAME:kiln_mpi_world>")
  add_dependencies(kiln_mpi kiln_mpi_world)
endif()
